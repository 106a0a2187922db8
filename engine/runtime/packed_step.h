#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/models/forward.h"
#include "engine/ops/executor.h"
#include "engine/schedule/runner.h"

namespace vkserve::runtime {

constexpr uint32_t mask_words(uint32_t vocabulary) { return (vocabulary + 31) / 32; }

/// Where one entry of Runner::collect() comes from.
struct Result {
    enum class Kind : uint8_t { kToken, kScoredToken, kState };

    Kind kind;
    uint32_t row;  // among the step's rows for a state, and otherwise among the sampled ones
};

/// Consecutive tokens of an image.
struct ImageSlice {
    SharedEmbedding embedding;
    uint32_t first = 0;
    uint32_t tokens = 0;
};

/// A step in the form that ops read: one block, so that it takes one transfer.
struct PackedStep {
    models::StepShape shape;
    std::vector<std::byte> inputs;  // see locate_inputs()
    std::vector<Result> results;
    uint32_t masks = 0;              // that its draws wait for, which go into Workspace::masks side by side
    bool has_pending_token = false;  // among the tokens to embed
    ops::Depths depths;
    std::vector<ImageSlice> images;  // which go into Workspace::images, in this order
};

/// Fails as check_step() does.
/// Runs and contexts are rounded up to powers of two, so that successive steps of decoding have one shape.
PackedStep pack_step(std::span<const Chunk> chunks, const Runner::Limits& limits, const models::Hyperparameters& hyper);

/// Where the arrays of a step are in `block`. The lists, whose lengths are not part of the shape, take its rest.
models::StepInputs locate_inputs(ops::Region block, const models::StepShape& shape,
                                 const models::Hyperparameters& hyper);

/// The size of a block that any step within the limits fits.
uint64_t max_input_bytes(const Runner::Limits& limits, const models::Hyperparameters& hyper);

}  // namespace vkserve::runtime
