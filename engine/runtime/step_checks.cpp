#include "engine/runtime/step_checks.h"

#include <algorithm>
#include <string_view>

#include "engine/base/error.h"
#include "engine/runtime/chunk_images.h"

namespace vkserve::runtime {
namespace {

void require(bool holds, std::string_view problem) {
    if (!holds) fail("invalid step: {}", problem);
}

void check_memories(const Chunk& chunk, const Runner::Limits& limits) {
    if (limits.window > 0) {
        require(chunk.window_pages.size() >= chunk.used_pages().size(), "a chunk has too few window pages");
        const auto seen =
            chunk.window_pages.first(chunk.used_pages().size()).subspan(chunk.first_window_page(limits.window));
        require(std::ranges::max(seen) < limits.window_pages, "a page is outside the windows' cache");
    }
    if (limits.states > 0 && !chunk.predicts_from) {
        const auto [from, to, snapshot, snapshot_rows] = chunk.recurrent;
        require(chunk.position == 0 ? from == kNoState : from < limits.states, "a chunk has no state to start from");
        require(to < limits.states, "a chunk has no state to end in");
        require(snapshot == kNoState || (snapshot < limits.states && snapshot != from && snapshot != to &&
                                         snapshot_rows >= 1 && snapshot_rows <= chunk.tokens.size()),
                "a snapshot is out of range");
    }
    require(!limits.encodes || (chunk.position == 0 && chunk.logit_rows() == 0), "an encoder only takes whole texts");
}

void check_embeddings(const Chunk& chunk, const Runner::Limits& limits, const models::Hyperparameters& hyper) {
    if (chunk.images.empty()) return;
    const std::vector<Stretch> stretches = stretches_of(chunk);
    for (const auto& [position, rows, image, lag] : stretches) {
        if (image == nullptr) continue;
        const auto is_whole = [values = size_t{image->tile->tokens()} * hyper.width](const std::vector<float>& plane) {
            return plane.size() == values;
        };
        require(image->embedding && hyper.images.planes > 0 &&
                    std::ranges::count_if(image->embedding->planes, is_whole) == hyper.images.planes,
                "an image has no embedding for this model");
        require(!limits.whole_images || position + rows == image->end(), "a chunk ends within an image");
    }
    require(chunk.logit_rows() + chunk.states <= stretches.back().rows,
            "a chunk has results on both sides of an image's edge");
}

void check_chunk(const Chunk& chunk, const Runner::Limits& limits, uint32_t vocabulary) {
    const auto is_known = [&](Token token) { return token >= 0 && static_cast<uint32_t>(token) < vocabulary; };
    const auto are_known = [&](std::span<const Token> tokens) {
        const bool pending = !tokens.empty() && tokens.back() == kPendingToken;
        return std::ranges::all_of(tokens.first(tokens.size() - (pending ? 1 : 0)), is_known);
    };
    require(!chunk.tokens.empty(), "a chunk is empty");
    require(chunk.slot < limits.sequences, "a slot is out of range");
    require(chunk.position + chunk.tokens.size() <= limits.context, "a chunk ends past the context");
    require(chunk.pages.size() * kPageTokens >= chunk.end(), "a chunk has too few pages");
    require(std::ranges::max(chunk.used_pages()) < limits.pages, "a page is outside the cache");
    require(are_known(chunk.tokens) && are_known(chunk.recent) && std::ranges::all_of(chunk.targets, is_known),
            "a token is outside the vocabulary");
    require(is_known(chunk.next), "a token is outside the vocabulary");
    require(chunk.recent.size() < kMaxPenaltyWindow + uint64_t{std::max(chunk.draws, 1U)}, "too many recent tokens");
    require(chunk.logit_rows() + chunk.states <= chunk.tokens.size(), "a chunk has results for more than rows");
    require(chunk.states == 0 || chunk.logit_rows() == 0, "a chunk gives both states and tokens");
    require(!chunk.masked || chunk.drawing_rows() > 0, "a masked chunk does not draw");
    require(chunk.drawing_rows() <= 1 || chunk.tokens.back() != kPendingToken, "a pending token follows a draw");
    if (chunk.predicts_from) {
        require(limits.predicts && *chunk.predicts_from < limits.logit_rows(), "there is nothing to predict from");
        require(chunk.tokens.size() == 1 && chunk.drawing_rows() == 1 && !chunk.masked,
                "a prediction is not one free draw");
    }
    check_memories(chunk, limits);
    if (chunk.sampling == nullptr) return;
    require(chunk.draws >= 1, "a chunk has no draw");
    require(chunk.recent.empty() || chunk.recent.size() >= chunk.draws, "a draw lacks its recent tokens");
    require(chunk.sampling->biases.size() <= kMaxLogitBiases, "too many logit biases");
    require(std::ranges::all_of(chunk.sampling->biases, is_known, &LogitBias::token),
            "a logit bias is for a token outside the vocabulary");
}

}  // namespace

void check_step(std::span<const Chunk> chunks, const Runner::Limits& limits, const models::Hyperparameters& hyper) {
    require(!chunks.empty() && chunks.size() <= limits.sequences, "no chunks or too many");
    uint64_t rows = 0;
    uint64_t logit_rows = 0;
    for (const Chunk& chunk : chunks) {
        check_chunk(chunk, limits, hyper.vocabulary);
        check_embeddings(chunk, limits, hyper);
        require(chunk.predicts_from.has_value() == chunks.front().predicts_from.has_value(),
                "a prediction is beside another chunk");
        rows += chunk.tokens.size();
        logit_rows += chunk.logit_rows();
    }
    require(rows <= limits.step_tokens, "too many tokens");
    require(logit_rows <= limits.logit_rows(), "too many draws");
}

}  // namespace vkserve::runtime
