#pragma once

// The forward pass of every architecture, as a list of ops.

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/models/hyperparameters.h"
#include "engine/models/weights.h"
#include "engine/ops/ops.h"

namespace vkserve::models {

/// The rows that one ops::Attention takes; the fields are as there.
struct RunGroup {
    uint32_t rows = 0;
    uint32_t runs = 0;
    uint32_t max_run = 0;
    uint32_t max_context = 0;

    auto operator<=>(const RunGroup&) const = default;
};

/// A step whose draws wait for masks runs in two halves.
enum class Phase : uint8_t { kWhole, kLogits, kDraws };

/// All that the ops of a step depend on. Whatever else changes from step to step is in StepInputs.
struct StepShape {
    RunGroup single;            // the runs of one row, which come first
    RunGroup longer;            // the rest
    uint32_t sampled = 0;       // rows that draw a token
    bool scored = false;        // some of them want logprobs
    bool keeps_states = false;  // every row passes the last layer, and stays in Workspace::residual
    Phase phase = Phase::kWhole;

    [[nodiscard]] uint32_t rows() const { return single.rows + longer.rows; }
    auto operator<=>(const StepShape&) const = default;
};

/// What the host writes before a step.
struct StepInputs {
    ops::Region tokens;  // Token [rows]
    ops::Region places;  // RowPlace [rows]
    ops::Region runs;    // RowRun [single.runs + longer.runs], counting rows from the start of their group
    ops::Region picks;   // u32 [sampled]: the rows that draw
    ops::Region draws;   // Draw [sampled]
    ops::Region lists;   // the page lists, logit biases and recent tokens; each is indexed in its own type
};

/// Room for the largest step. What the part does not need is empty.
struct Workspace {
    ops::Region latest;    // Token [2][slots]; scored rows leave their tokens in the second half
    ops::Region residual;  // [rows][width]
    ops::Region qkv;       // [rows][qkv_width]
    ops::Region queries;   // [rows][query_width]
    ops::Region attended;  // [rows][query_width]
    ops::Region gate_up;   // [rows][2][ffn_width]
    ops::Region hidden;    // [rows][ffn_width]
    ops::Region picked;    // [sampled][width]
    ops::Region logits;    // [sampled][vocabulary]
    ops::Region drawn;     // Token [sampled]
    ops::Region logprobs;  // Logprobs [sampled]
    ops::Region masks;     // u32 [sampled][words of a TokenMask]
};

/// Consecutive pieces of a model on one executor. Without the embeddings, it starts from Workspace::residual;
/// without the head, it leaves its result there.
struct LoadedPart {
    struct CachedLayer {
        LoadedLayer weights;
        ops::Region keys;  // see ops::PagedKv
        ops::Region values;
    };
    struct Head {
        ops::Region norm;
        ops::Matrix output;
    };

    std::optional<ops::Matrix> embeddings;
    std::vector<CachedLayer> layers;
    std::optional<Head> head;
    ops::Region frequencies;  // Rotation::frequencies
    Workspace workspace;
    ops::CacheTypes cache_types;
    bool fused_attention = true;
};

std::vector<ops::Op> forward(const Hyperparameters& hyper, const LoadedPart& part, const StepShape& shape,
                             const StepInputs& inputs);

}  // namespace vkserve::models
