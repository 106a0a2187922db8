#pragma once

// A toy model with a paged cache. Each cell is a hash of its token, its position and every cell before it, so a wrong
// page, a wrong position or a stale cell changes the tokens that follow.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <numeric>
#include <span>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/schedule/request.h"
#include "engine/schedule/runner.h"

namespace vkserve::fake {

inline constexpr Token kVocabulary = 1000;
inline constexpr Token kPoisonToken = kVocabulary;  // never drawn; in a prompt, it makes the logits not finite
inline constexpr uint64_t kNotFinite = ~uint64_t{0};

inline uint64_t mix(uint64_t state, uint64_t value) {
    if (state == kNotFinite || value == kNotFinite) return kNotFinite;
    state = (state ^ (state >> 29)) * 0x9e3779b97f4a7c15 + value + 1;
    return (state ^ (state >> 32)) * 0xd6e8feb86659fd93 >> 1;
}

inline uint64_t cell_of(uint64_t history, Token token, size_t position) {
    return token == kPoisonToken ? kNotFinite : mix(mix(history, token), position);
}

inline Token draw(uint64_t history, const Sampling& sampling, std::span<const Token> recent) {
    uint64_t state = mix(history, sampling.seed);
    for (const Token token : recent) state = mix(state, token);
    return state == kNotFinite ? -1 : static_cast<Token>(state % kVocabulary);
}

struct Outcome {
    std::vector<Token> tokens;  // with the stop token
    Finish finish = Finish::kLength;
};

/// What the model says to a request with no pages, no batches and no scheduler.
inline Outcome expected_outcome(const Request& request, uint32_t context) {
    std::vector<Token> tokens = request.prompt;
    const size_t window = request.sampling.has_penalties() ? request.sampling.penalty_window : 0;
    Outcome outcome;
    uint64_t history = 0;
    for (size_t seen = 0; tokens.size() < context && outcome.tokens.size() < request.max_tokens;) {
        for (; seen < tokens.size(); ++seen) history = mix(history, cell_of(history, tokens[seen], seen));
        const Token next = draw(history, request.sampling, std::span(tokens).last(std::min(window, seen)));
        if (next < 0) return {outcome.tokens, Finish::kError};
        tokens.push_back(next);
        outcome.tokens.push_back(next);
        if (std::ranges::count(request.stop_tokens, next) > 0) return {outcome.tokens, Finish::kStopToken};
    }
    return outcome;
}

/// A prompt of consecutive tokens. Two with the same `first` share a prefix.
inline Request make_request(Token first, size_t prompt_tokens, uint32_t max_tokens) {
    Request request{.prompt = std::vector<Token>(prompt_tokens), .max_tokens = max_tokens};
    std::iota(request.prompt.begin(), request.prompt.end(), first);
    return request;
}

/// Runs a step only when it is collected, and throws on any breach of Runner's contract.
class FakeRunner : public Runner {
public:
    explicit FakeRunner(Limits limits)
        : limits_(limits), cells_(limits.pages * kPageTokens), latest_(limits.sequences) {}

    [[nodiscard]] Limits limits() const override { return limits_; }

    void submit(std::span<const Chunk> step) override {
        require(!step.empty() && steps_.size() < 2, "a step is not empty, and at most two are in flight");
        steps_.emplace_back();
        size_t tokens = 0;
        for (const Chunk& chunk : step) {
            const Work work{.slot = chunk.slot,
                            .position = chunk.position,
                            .tokens = {chunk.tokens.begin(), chunk.tokens.end()},
                            .pages = {chunk.pages.begin(), chunk.pages.end()},
                            .sampling = chunk.sampling ? std::optional(*chunk.sampling) : std::nullopt,
                            .recent = {chunk.recent.begin(), chunk.recent.end()}};
            check(work);
            steps_.back().push_back(work);
            tokens += chunk.tokens.size();
        }
        require(tokens <= limits_.step_tokens, "a step keeps to its budget");
    }

    std::vector<Drawn> collect() override {
        require(!steps_.empty(), "only a submitted step is collected");
        std::vector<Drawn> results;
        for (Work& work : steps_.front()) {
            const uint64_t history = run(work);
            if (!work.sampling) continue;
            Drawn drawn{.token = draw(history, *work.sampling, work.recent)};
            if (work.sampling->logprobs) drawn.logprobs = Logprobs{.chosen = {drawn.token, -1}};
            latest_[work.slot] = std::max(drawn.token, 0);
            results.push_back(drawn);
        }
        steps_.pop_front();
        return results;
    }

    /// A passing fault of the device.
    void spoil_cache() { std::ranges::fill(cells_, kNotFinite); }

    [[nodiscard]] size_t steps_in_flight() const { return steps_.size(); }

private:
    struct Work {
        uint32_t slot;
        uint32_t position;
        std::vector<Token> tokens;
        std::vector<uint32_t> pages;
        std::optional<Sampling> sampling;
        std::vector<Token> recent;

        [[nodiscard]] uint32_t end() const { return position + static_cast<uint32_t>(tokens.size()); }

        [[nodiscard]] bool writes_to(const Work& other) const {
            const auto written = std::span(pages).subspan(position / kPageTokens);
            return std::ranges::find_first_of(written, other.pages) != written.end();
        }
    };

    static void require(bool holds, const char* rule) {
        if (!holds) fail("broken rule: {}", rule);
    }

    void check(const Work& work) const {
        require(work.slot < limits_.sequences, "a slot is within the limit");
        require(!work.tokens.empty() && work.end() <= limits_.context, "a chunk has tokens, within the context");
        require(work.pages.size() == ceil_div(work.end(), kPageTokens), "the pages reach the chunk's end");
        require(std::ranges::max(work.pages) < limits_.pages, "a page is within the cache");
        bool follows_draw = false;
        for (const std::vector<Work>& step : steps_) {
            for (const Work& other : step) {
                if (other.slot == work.slot) {
                    require(&step != &steps_.back() && other.end() == work.position, "a slot in flight has one owner");
                    follows_draw = other.sampling.has_value();
                } else {
                    require(!work.writes_to(other) && !other.writes_to(work), "a page being written has one user");
                }
            }
        }
        require(follows_draw == (work.tokens.back() == kPendingToken), "a pending token is one in flight");
    }

    uint64_t run(Work& work) {
        if (work.tokens.back() == kPendingToken) work.tokens.back() = latest_[work.slot];
        if (!work.recent.empty() && work.recent.back() == kPendingToken) work.recent.back() = latest_[work.slot];
        uint64_t history = 0;
        for (uint32_t position = 0; position < work.end(); ++position) {
            uint64_t& cell = cells_[work.pages[position / kPageTokens] * kPageTokens + position % kPageTokens];
            if (position >= work.position) cell = cell_of(history, work.tokens[position - work.position], position);
            history = mix(history, cell);
        }
        return history;
    }

    Limits limits_;
    std::vector<uint64_t> cells_;  // [pages][kPageTokens]
    std::vector<Token> latest_;    // [sequences]
    std::deque<std::vector<Work>> steps_;
};

}  // namespace vkserve::fake
