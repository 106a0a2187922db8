#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/base/constraint.h"
#include "engine/base/integers.h"
#include "engine/base/sampling.h"
#include "engine/base/token.h"
#include "engine/schedule/image_encoder.h"

namespace vkserve {

/// In a Chunk, stands for the token most recently drawn for its slot, which the scheduler has not collected yet.
inline constexpr Token kPendingToken = -1;

inline constexpr uint32_t kNoState = UINT32_MAX;

/// Which of the Limits::states a chunk reads and writes. No state that one chunk of a step writes is used by another.
struct StateUse {
    uint32_t from = kNoState;      // holds the sequence up to the chunk; none at position 0
    uint32_t to = kNoState;        // receives it up to the chunk's end; may be `from`
    uint32_t snapshot = kNoState;  // if any, a third, which receives it up to the end of the first `snapshot_rows`
    uint32_t snapshot_rows = 0;    // from 1 to all the chunk's rows
};

/// Consecutive tokens of one sequence. The spans need to live only until Runner::submit returns.
struct Chunk {
    uint32_t slot = 0;                   // below Limits::sequences, and distinct within a step
    uint32_t position = 0;               // of the first token
    std::span<const Token> tokens;       // not empty; the last may be kPendingToken, with at most one draw
    std::span<const uint32_t> pages;     // the sequence's, from its start to the end of this chunk
    const Sampling* sampling = nullptr;  // how to draw the token that follows; null: draw none
    uint32_t draws = 1;  // with `sampling`: so many last rows each draw, as they would at the end of a chunk
    /// What the penalties count: the sequence's latest tokens to the chunk's end, as many as the windows of all its
    /// draws cover. The last may be kPendingToken.
    std::span<const Token> recent;
    bool masked = false;             // with `sampling`: its draws wait for Runner::draw()
    std::span<const Token> targets;  // the last rows that do not draw are each scored against one of these
    uint32_t states = 0;             // so many last rows give their final states; only without the above
    /// With Limits::window: as `pages`, in the cache of the layers that have one. The entry of a page that no row of
    /// the chunk sees holds anything. A row sees the positions that are less than the window before its own.
    std::span<const uint32_t> window_pages;
    StateUse recurrent;                 // with Limits::states
    uint32_t second_text = UINT32_MAX;  // see Request
    /// All of the sequence's. Those with rows in the chunk have their embeddings; with Limits::whole_images, they also
    /// end within it.
    std::span<const PromptImage> images;
    Token next = 0;  // for a prediction layer: the token that follows, if the chunk draws none
    /// With Limits::predicts, in all the chunks of a step or in none: the chunk is one token, and only the prediction
    /// layer runs, to guess the next. This is the row of the previous step that drew the token, among those with
    /// logits.
    std::optional<uint32_t> predicts_from;

    /// The position after its last token.
    [[nodiscard]] uint32_t end() const { return position + static_cast<uint32_t>(tokens.size()); }
    [[nodiscard]] uint32_t drawing_rows() const { return sampling != nullptr ? draws : 0; }
    [[nodiscard]] uint32_t logit_rows() const { return static_cast<uint32_t>(targets.size()) + drawing_rows(); }
    [[nodiscard]] std::span<const uint32_t> used_pages() const { return pages.first(ceil_div(end(), kPageTokens)); }
    /// The first entry of `window_pages` that a row sees.
    [[nodiscard]] uint32_t first_window_page(uint32_t window) const {
        return (position - std::min(position, window - 1)) / kPageTokens;
    }
};

/// For a caller without a scheduler, whose sequences keep their pages and their states: gives the chunk those same
/// pages for its windows, of which there must be as many, and this state.
inline Chunk with_own_memory(uint32_t state, Chunk chunk) {
    chunk.window_pages = chunk.pages;
    chunk.recurrent = {.from = chunk.position > 0 ? state : kNoState, .to = state};
    return chunk;
}

/// What one row has given.
struct Drawn {
    Token token = 0;                   // negative: the row's numbers were not finite
    std::optional<Logprobs> logprobs;  // for a target, or if the chunk's sampling asked for them
    std::vector<float> state;          // [width], after the last norm; only for Chunk::states
};

/// Runs steps of a model. This is all that the scheduler knows of models and devices.
class Runner {
public:
    struct Limits {
        uint32_t step_tokens = 0;  // in all the chunks of a step
        uint32_t sequences = 0;    // at most step_tokens
        uint32_t pages = 0;        // in the KV cache, of kPageTokens positions each
        uint32_t context = 0;      // positions in one sequence
        // Layers with a sliding window have a cache of their own. It has `pages` pages, or else at least enough for a
        // window and a step's tokens, and two more.
        uint32_t window = 0;  // in positions; 0: there are no such layers
        uint32_t window_pages = 0;
        /// Of the recurrent layers, for sequences and snapshots: a scheduler needs more than `sequences`.
        uint32_t states = 0;
        bool encodes = false;  // rows see later ones too, so a prompt is one chunk; the context is at most step_tokens
        bool whole_images = false;  // an image's rows see each other, so they share a step, which has room for them
        uint32_t cached_image_tokens = 0;   // whose embeddings may stay in main memory after their requests
        uint32_t request_image_tokens = 0;  // for callers to enforce: a request holds all its embeddings when it starts
        /// In a step. Twice as many fit into step_tokens beside `sequences`, as accepted ones may be computed again.
        uint32_t draft_tokens = 0;
        bool predicts = false;  // the model has a prediction layer

        /// The most draws and targets in a step.
        [[nodiscard]] uint32_t logit_rows() const { return sequences + draft_tokens; }
    };

    static constexpr uint32_t kMaxStepsInFlight = 2;
    static constexpr uint32_t kDraftStates = 2;

    virtual ~Runner() = default;

    [[nodiscard]] virtual Limits limits() const = 0;

    /// Null if the model takes no images. The runner's thread may step it while steps are in flight.
    [[nodiscard]] virtual ImageEncoder* image_encoder() const { return nullptr; }

    /// That of a draft model, or null. It has as many pages and slots, window pages like its pages, and
    /// kDraftStates for each slot. The runner's thread may step it while no step is in flight.
    [[nodiscard]] virtual Runner* draft_runner() const { return nullptr; }

    /// The tokens are those below this.
    [[nodiscard]] virtual uint32_t vocabulary() const = 0;

    /// Starts a step. Steps run in order, and at most kMaxStepsInFlight may be submitted and not yet collected.
    virtual void submit(std::span<const Chunk> step) = 0;

    /// A step with masked chunks stops short of all its draws until this gives a mask for each draw of those, in
    /// their order. So masks can be found while the step runs. Until then, it cannot be collected and no step can be
    /// submitted.
    virtual void draw(std::span<const TokenMask> masks) = 0;

    /// Waits for the oldest step. Returns an entry for each target, draw and state, in the order of chunks and rows.
    virtual std::vector<Drawn> collect() = 0;
};

}  // namespace vkserve
