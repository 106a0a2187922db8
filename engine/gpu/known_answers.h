#pragma once

// A small case for any one pipeline: it has the pipeline's very constants, and few rows of weights.

#include <optional>
#include <span>

#include "engine/gpu/executor.h"
#include "engine/ops/cases.h"

namespace vkserve::gpu {

/// With this ladder and tuning, the case runs the pipeline.
struct KnownAnswer {
    ops::Case test;
    Ladder ladder;
    Tuning tuning;
    double slack = 0;  // beyond the case's tolerance
};

/// `op` holds all the pipelines of the op that `key` was lowered from with `ladder`.
/// Nothing for a kernel that only prepares for a later one of its op, whose case runs both.
std::optional<KnownAnswer> known_answer_for(const PipelineKey& key, std::span<const PipelineKey> op,
                                            const Ladder& ladder);

/// Throws, with the case and its error, unless it passes.
void expect_known_answer(Executor& executor, const ops::Case& test, double slack = 0);

const char* rung_of(const PipelineKey& key);

}  // namespace vkserve::gpu
