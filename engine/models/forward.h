#pragma once

// The forward pass of every architecture, as a list of ops.

#include <compare>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "engine/models/model.h"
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

enum class Phase : uint8_t {
    kWhole,
    kLogits,      // the first half of a step whose draws wait for masks,
    kDraws,       // and the second
    kPrediction,  // only the Predictor and the head, for runs of one row that all draw
};

/// All that the ops of a step depend on. Whatever else changes from step to step is in StepInputs.
struct StepShape {
    RunGroup single;            // the runs of one row, which come first
    RunGroup longer;            // the others, but for these:
    RunGroup mutual;            // images whose rows see each other, which come last
    uint32_t image_rows = 0;    // in any group
    uint32_t sampled = 0;       // rows that draw a token
    bool scored = false;        // some of them want logprobs
    bool keeps_states = false;  // every row passes the last layer, and stays in Workspace::residual
    Phase phase = Phase::kWhole;

    [[nodiscard]] uint32_t rows() const { return single.rows + longer.rows + mutual.rows; }
    [[nodiscard]] uint32_t runs() const { return single.runs + longer.runs + mutual.runs; }
    [[nodiscard]] bool has_prompt() const { return rows() > single.rows; }
    auto operator<=>(const StepShape&) const = default;
};

/// What the host writes before a step.
struct StepInputs {
    ops::Region tokens;  // Token [rows]
    ops::Region places;  // RowPlace [rows]
    ops::Region runs;    // RowRun [runs()], counting rows from the start of their group
    ops::Region picks;   // u32 [sampled]: the rows that draw
    ops::Region draws;   // Draw [sampled]
    ops::Region lists;   // the page lists, logit biases and recent tokens; each is indexed in its own type
    // These are for some models only, and are otherwise empty.
    ops::Region window_places;  // RowPlace [rows], for the layers with a window
    ops::Region run_states;     // RunStates, one for each of `runs`
    ops::Region query_scales;   // f32 [rows]: see QueryGrowth
    ops::Region positions;      // Token [rows]: rows of Positions::table
    ops::Region coordinates;    // u32 [rows][3]: see ImageIntake::has_axes
    ops::Region image_rows;     // u32 [image_rows]: which those are
    ops::Region next_tokens;    // Token [rows], for the Predictor; may use ops::latest_of()
    ops::Region pairings;       // u32 [rows][2]: r and rows + r, which pick the two halves of the Predictor's input
    ops::Region state_rows;     // u32 [rows], in Phase::kPrediction: of Workspace::drawn_states
};

/// Room for the largest step. What the part does not need is empty.
struct Workspace {
    ops::Region latest;        // Token [slots + sampled]; only a chunk's last draw goes to its slot
    ops::Region residual;      // [rows][width]
    ops::Region layer_inputs;  // [rows][layers][layer_input_width]; passes from part to part with the residual
    ops::Region images;        // [planes][image_rows][width], for the planes that the part's layers take in
    ops::Region qkv;           // the result of a layer's input projection
    ops::Region queries;
    ops::Region attended;
    ops::Region gate_up;  // whatever is about to pass an activation
    ops::Region hidden;
    ops::Region branch;    // [rows][width]: a block's result, if more happens before it joins the residual
    ops::Region low_rank;  // within an adapter
    ops::Region normed;    // [rows][width]: the experts' input
    ops::Region routing;   // [rows][experts]
    ops::Region chosen;    // u32 [rows][used]
    ops::Region shares;    // [rows][used]
    ops::Region answers;   // [rows][used][width]
    ops::Region picked;    // [sampled][width]
    ops::Region logits;    // [sampled][vocabulary]
    ops::Region drawn;     // Token [sampled]
    ops::Region logprobs;  // Logprobs [sampled]
    ops::Region masks;     // u32 [sampled][words of a TokenMask]
    // For the Predictor.
    ops::Region drawn_states;  // [sampled][width]: those of the latest draws, normed
    ops::Region halves;        // [2][rows][width]: embeddings, then states
    ops::Region paired;        // [rows][2][width]
};

/// Consecutive pieces of a model on one executor. Without the embeddings, it starts from Workspace::residual;
/// without the head, it leaves its result there.
struct LoadedPart {
    /// What a layer keeps of its sequences.
    struct Memory {
        ops::Region keys;  // see ops::PagedKv
        ops::Region values;
        ops::Region states;  // see ops::DeltaNet
    };

    bool embeddings = false;
    uint32_t first_layer = 0;
    std::vector<Memory> layers;
    bool head = false;
    Memory predictor;  // which goes with the head, if the model has one
    // The executor's copies of the model's own.
    std::unordered_map<const StoredMatrix*, ops::Matrix> matrices;
    std::unordered_map<const Vector*, ops::Region> vectors;
    std::vector<ops::Region> frequencies;  // of each rotation
    Workspace workspace;
    ops::CacheTypes cache_types;
    bool fused_attention = true;
};

std::vector<ops::Op> forward(const Model& model, const LoadedPart& part, const StepShape& shape,
                             const StepInputs& inputs);

}  // namespace vkserve::models
