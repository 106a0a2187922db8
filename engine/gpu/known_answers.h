#pragma once

// A small case for any one pipeline: it has the pipeline's very constants, and few rows of weights.

#include <optional>
#include <span>
#include <vector>

#include "engine/gpu/executor.h"
#include "engine/ops/cases.h"

namespace vkserve::gpu {

/// With this ladder and tuning, the case runs the pipeline.
struct KnownAnswer {
    ops::Case test;
    Ladder ladder;
    Tuning tuning;
    double slack = 0;                // beyond the case's tolerance
    std::optional<Tuning> twin;      // of a deterministic kernel: with this in place of `tuning`, every bit must stay
    std::vector<ops::Case> further;  // for the pipeline's paths that `test` does not take
};

/// `op` holds all the pipelines of the op that `key` was lowered from with `ladder`.
/// Nothing for a kernel that only prepares for a later one of its op, whose case runs both.
std::optional<KnownAnswer> known_answer_for(const PipelineKey& key, std::span<const PipelineKey> op,
                                            const Ladder& ladder);

/// Throws, with the case and its error, unless it passes.
void expect_known_answer(Executor& executor, const ops::Case& test);

/// Sets the ladder and the tuning, and throws unless the case passes and its twin agrees.
void expect_known_answer(Executor& executor, const KnownAnswer& known);

const char* rung_of(const PipelineKey& key);

}  // namespace vkserve::gpu
