#pragma once

// A toy model with a paged cache. Each cell is a hash of its token, its position and every cell before it, so a wrong
// page, a wrong position or a stale cell changes the tokens that follow. A window's cell is a copy of that, and a
// recurrent state is the hash of all cells so far. No chunk runs unless its state and every cell in its window are
// exactly those. An image's embedding is a token for each row, which follows from its key.

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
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

inline Token choose(uint64_t history, const Sampling& sampling, std::span<const Token> recent, const TokenMask& mask) {
    uint64_t state = mix(history, sampling.seed);
    for (const Token token : recent) state = mix(state, token);
    if (state == kNotFinite) return -1;
    auto token = static_cast<Token>(state % kVocabulary);
    while (mask && (mask->at(token / 32) >> (token % 32) & 1) == 0) token = (token + 1) % kVocabulary;
    return token;
}

/// The likeliest token is the greedy draw.
inline Logprobs logprobs_of(Token drawn) { return {.chosen = {drawn, -1}, .top = {{{drawn, -1}}}}; }

/// A Chooser that never takes the runner's draw.
inline Token choose_another(const Logprobs& likeliest, uint32_t position) {
    return static_cast<Token>((likeliest.top[0].token + 1 + position % 5) % kVocabulary);
}

/// The hash before the first token.
inline uint64_t origin_of(uint32_t second_text) { return second_text == UINT32_MAX ? 0 : mix(1, second_text); }

/// A row's state, and with a target its logprob.
inline float figure_of(uint64_t history, Token target = 0) { return static_cast<float>(mix(history, target) % 4096); }

/// Allows the tokens that follow the previous one by a multiple of seven, plus one.
inline TokenMask mask_after(Token previous) {
    std::vector<uint32_t> words(ceil_div(uint32_t{kVocabulary}, 32));
    for (Token token = (previous + 1) % 7; token < kVocabulary; token += 7) words[token / 32] |= 1U << (token % 32);
    return std::make_shared<const std::vector<uint32_t>>(std::move(words));
}

class Sevens : public Constraint {
public:
    TokenMask allowed() override { return mask_after(previous_); }
    void accept(Token token) override { previous_ = token; }

    std::vector<TokenMask> look_ahead(std::span<const Token> draft) override {
        std::vector<TokenMask> masks;
        for (Token previous = previous_; const Token token : draft) {
            if (token % 7 != (std::exchange(previous, token) + 1) % 7) break;
            masks.push_back(mask_after(token));
        }
        return masks;
    }

private:
    Token previous_ = 0;
};

/// What scoring or embedding gives for each row of the prompt that the request asks about.
inline std::vector<float> expected_figures(const Request& request) {
    std::vector<float> figures;
    const std::vector<Token>& prompt = request.prompt;
    uint64_t history = origin_of(request.second_text);
    for (size_t row = 0; row < prompt.size(); ++row) {
        history = mix(history, cell_of(history, prompt[row], row));
        const bool last = row + 1 == prompt.size();
        if (request.scores_prompt && !last) figures.push_back(figure_of(history, prompt[row + 1]));
        if (request.pooling && (last || request.pooling != Pooling::kLast)) figures.push_back(figure_of(history));
    }
    return figures;
}

inline PromptImage make_image(uint32_t position, uint32_t tokens, int content) {
    return {position, std::make_shared<images::Tile>(
                          images::Tile{.columns = tokens, .rows = 1, .key = fmt::format("{} {}", tokens, content)})};
}

inline SharedEmbedding embedding_of(const images::Tile& tile) {
    ImageEmbedding embedding{tile.key, tile.tokens(), {{}}};
    for (uint32_t row = 0; row < tile.tokens(); ++row) {
        embedding.planes[0].push_back(
            static_cast<float>(mix(std::hash<std::string>()(tile.key) >> 1, row) % kVocabulary));
    }
    return std::make_shared<ImageEmbedding>(std::move(embedding));
}

/// The prompt as the model sees it.
inline std::vector<Token> with_images(const Request& request) {
    std::vector<Token> tokens = request.prompt;
    for (const PromptImage& image : request.images) {
        std::ranges::copy(embedding_of(*image.tile)->planes[0], tokens.begin() + image.position);
    }
    return tokens;
}

struct Outcome {
    std::vector<Token> tokens;  // with the stop token
    Finish finish = Finish::kLength;
};

/// What the model says to a request with no pages, no batches and no scheduler. A constraint is taken for Sevens.
inline Outcome expected_outcome(const Request& request, uint32_t context) {
    const std::vector<Token> prompt = with_images(request);
    std::vector<Token> tokens = request.prompt;
    const size_t window = request.sampling.has_penalties() ? request.sampling.penalty_window : 0;
    Outcome outcome;
    if (request.pooling) return {{}, std::ranges::count(tokens, kPoisonToken) > 0 ? Finish::kError : Finish::kLength};
    uint64_t history = 0;
    for (size_t seen = 0; tokens.size() < context && outcome.tokens.size() < request.max_tokens;) {
        for (; seen < tokens.size(); ++seen) {
            history = mix(history, cell_of(history, seen < prompt.size() ? prompt[seen] : tokens[seen], seen));
        }
        const TokenMask mask = request.constraint ? mask_after(outcome.tokens.empty() ? 0 : tokens.back()) : nullptr;
        Token next = request.chooser
                         ? choose(history, {}, {}, nullptr)
                         : choose(history, request.sampling, std::span(tokens).last(std::min(window, seen)), mask);
        if (next < 0) return {outcome.tokens, Finish::kError};
        if (request.chooser) next = request.chooser(logprobs_of(next), static_cast<uint32_t>(seen));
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
        : limits_(limits),
          cells_(limits.pages * kPageTokens),
          window_cells_(limits.window_pages * kPageTokens),
          states_(limits.states),
          latest_(limits.sequences) {}

    [[nodiscard]] Limits limits() const override { return limits_; }
    [[nodiscard]] uint32_t vocabulary() const override { return kPoisonToken + 1; }
    [[nodiscard]] Runner* draft_runner() const override { return twin_.get(); }

    /// Gives it a draft model that is itself, and so always right if it is given the right text.
    void add_twin(bool window, bool states) {
        twin_ = std::make_unique<FakeRunner>(Limits{.step_tokens = limits_.step_tokens,
                                                    .sequences = limits_.sequences,
                                                    .pages = limits_.pages,
                                                    .context = limits_.context,
                                                    .window = window ? 24U : 0,
                                                    .window_pages = window ? limits_.pages : 0,
                                                    .states = states ? 2 * limits_.sequences : 0});
        twin_->shares_writes_ = true;
    }
    [[nodiscard]] size_t twin_rows() const { return twin_->rows_; }

    void submit(std::span<const Chunk> step) override {
        require(!step.empty() && steps_.size() < 2, "a step is not empty, and at most two are in flight");
        require(awaited_masks_ == 0, "a step gets its masks before the next is submitted");
        steps_.emplace_back();
        size_t tokens = 0;
        size_t logit_rows = 0;
        for (const Chunk& chunk : step) {
            const Work work{.slot = chunk.slot,
                            .position = chunk.position,
                            .tokens = rows_of(chunk),
                            .pages = {chunk.pages.begin(), chunk.pages.end()},
                            .sampling = chunk.sampling ? std::optional(*chunk.sampling) : std::nullopt,
                            .draws = chunk.sampling ? chunk.draws : 0,
                            .recent = {chunk.recent.begin(), chunk.recent.end()},
                            .masked = chunk.masked,
                            .targets = {chunk.targets.begin(), chunk.targets.end()},
                            .states = chunk.states,
                            .window_pages = {chunk.window_pages.begin(), chunk.window_pages.end()},
                            .recurrent = chunk.recurrent,
                            .second_text = chunk.second_text};
            check(work);
            check_window(work);
            check_states(work);
            steps_.back().push_back(work);
            tokens += chunk.tokens.size();
            logit_rows += chunk.targets.size() + work.draws;
            awaited_masks_ += chunk.masked ? work.draws : 0;
        }
        rows_ += tokens;
        require(tokens <= limits_.step_tokens && logit_rows <= limits_.logit_rows(), "a step keeps to its budget");
    }

    void draw(std::span<const TokenMask> masks) override {
        require(!masks.empty() && masks.size() == std::exchange(awaited_masks_, 0), "each masked draw gets a mask");
        auto mask = masks.begin();
        for (Work& work : steps_.back()) {
            while (work.masked && work.masks.size() < work.draws) work.masks.push_back(*mask++);
        }
    }

    std::vector<Drawn> collect() override {
        require(!steps_.empty(), "only a submitted step is collected");
        require(steps_.size() > 1 || awaited_masks_ == 0, "a step gets its masks before it is collected");
        std::vector<Drawn> results;
        for (Work& work : steps_.front()) run(work, results);
        steps_.pop_front();
        return results;
    }

    /// A passing fault of the device.
    void spoil_cache() {
        for (std::vector<uint64_t>* memory : {&cells_, &window_cells_, &states_})
            std::ranges::fill(*memory, kNotFinite);
    }

    [[nodiscard]] size_t steps_in_flight() const { return steps_.size(); }

private:
    struct Work {
        uint32_t slot;
        uint32_t position;
        std::vector<Token> tokens;
        std::vector<uint32_t> pages;
        std::optional<Sampling> sampling;
        uint32_t draws;
        std::vector<Token> recent;
        bool masked;
        std::vector<Token> targets;
        uint32_t states;
        std::vector<uint32_t> window_pages;
        StateUse recurrent;
        uint32_t second_text;
        std::vector<TokenMask> masks;

        [[nodiscard]] uint32_t end() const { return position + static_cast<uint32_t>(tokens.size()); }

        [[nodiscard]] bool writes_to(const Work& other) const {
            const auto written = std::span(pages).subspan(position / kPageTokens);
            return std::ranges::find_first_of(written, other.pages) != written.end();
        }
    };

    static void require(bool holds, const char* rule) {
        if (!holds) fail("broken rule: {}", rule);
    }

    [[nodiscard]] std::vector<Token> rows_of(const Chunk& chunk) const {
        std::vector<Token> rows(chunk.tokens.begin(), chunk.tokens.end());
        const size_t end = chunk.position + rows.size();
        for (const PromptImage& image : chunk.images) {
            for (size_t at = std::max(image.position, chunk.position); at < std::min<size_t>(image.end(), end); ++at) {
                require(image.embedding != nullptr, "an image with rows in a chunk has its embedding");
                require(!limits_.whole_images || image.end() <= end, "an image is not cut");
                rows[at - chunk.position] = static_cast<Token>(image.embedding->planes.at(0).at(at - image.position));
            }
        }
        return rows;
    }

    void check(const Work& work) const {
        require(work.slot < limits_.sequences, "a slot is within the limit");
        require(!work.tokens.empty() && work.end() <= limits_.context, "a chunk has tokens, within the context");
        require(work.pages.size() == ceil_div(work.end(), kPageTokens), "the pages reach the chunk's end");
        require(std::ranges::max(work.pages) < limits_.pages, "a page is within the cache");
        require(!limits_.encodes || (work.position == 0 && !work.sampling), "an encoder's prompt is one chunk");
        bool follows_draw = false;
        for (const std::vector<Work>& step : steps_) {
            for (const Work& other : step) {
                if (other.slot == work.slot) {
                    require(&step != &steps_.back() && other.end() == work.position, "a slot in flight has one owner");
                    require(other.draws <= 1, "no chunk follows a draft in flight");
                    follows_draw = other.sampling.has_value();
                } else if (!shares_writes_) {
                    require(!work.writes_to(other) && !other.writes_to(work), "a page being written has one user");
                }
            }
        }
        require(follows_draw == (work.tokens.back() == kPendingToken), "a pending token is one in flight");
    }

    [[nodiscard]] uint32_t first_seen(const Work& work) const {
        return work.position - std::min(work.position, limits_.window - 1);
    }

    void check_window(const Work& work) const {
        require(work.window_pages.size() == (limits_.window > 0 ? work.pages.size() : 0), "window pages go with pages");
        if (limits_.window == 0) return;
        const auto seen = [this](const Work& of) {
            return std::span(of.window_pages).subspan(first_seen(of) / kPageTokens);
        };
        const auto disturbs = [&](const Work& writer, const Work& reader) {
            const auto written = std::span(writer.window_pages).subspan(writer.position / kPageTokens);
            return std::ranges::find_first_of(written, seen(reader)) != written.end();
        };
        require(std::ranges::max(seen(work)) < limits_.window_pages, "a window page is within its cache");
        for (const Work& other : steps_.back()) {
            require(shares_writes_ || (!disturbs(work, other) && !disturbs(other, work)),
                    "a window page being written has one user");
        }
    }

    void check_states(const Work& work) const {
        const StateUse& use = work.recurrent;
        if (limits_.states == 0) {
            require(use.from == kNoState && use.to == kNoState && use.snapshot == kNoState, "there are no states");
            return;
        }
        require(work.position == 0 ? use.from == kNoState : use.from < limits_.states, "a state leads to a chunk");
        require(use.to < limits_.states, "a state follows a chunk");
        if (use.snapshot != kNoState) {
            require(use.snapshot < limits_.states && use.snapshot != use.from && use.snapshot != use.to,
                    "a snapshot is a third state");
            require(use.snapshot_rows >= 1 && use.snapshot_rows <= work.tokens.size(), "a snapshot is in its chunk");
        }
        const auto disturbs = [](const StateUse& writer, const StateUse& user) {
            return std::ranges::any_of(std::array{user.from, user.to, user.snapshot}, [&](uint32_t state) {
                return state != kNoState && (state == writer.to || state == writer.snapshot);
            });
        };
        for (const Work& other : steps_.back()) {
            require(!disturbs(use, other.recurrent) && !disturbs(other.recurrent, use),
                    "a state being written has one user");
        }
    }

    static uint64_t& cell_at(std::vector<uint64_t>& cells, const std::vector<uint32_t>& pages, uint32_t position) {
        return cells[pages[position / kPageTokens] * kPageTokens + position % kPageTokens];
    }

    /// All rows write before any attends, as on a device.
    void run_window(const Work& work) {
        for (uint32_t position = work.position; position < work.end(); ++position) {
            cell_at(window_cells_, work.window_pages, position) = cell_at(cells_, work.pages, position);
        }
        for (uint32_t position = first_seen(work); position < work.end(); ++position) {
            require(cell_at(window_cells_, work.window_pages, position) == cell_at(cells_, work.pages, position),
                    "a window holds its sequence's latest cells");
        }
    }

    static void report(const Work& work, uint32_t position, uint64_t history, std::vector<Drawn>& results) {
        const size_t rows_after = work.end() - position - 1 - work.draws;  // wraps for the rows that draw
        const Token verdict = history == kNotFinite ? -1 : 0;
        if (rows_after < work.states) results.push_back({.token = verdict, .state = {figure_of(history)}});
        if (rows_after >= work.targets.size()) return;
        const Token target = work.targets[work.targets.size() - 1 - rows_after];
        results.push_back({.token = verdict, .logprobs = Logprobs{.chosen = {target, figure_of(history, target)}}});
    }

    void draw_at(const Work& work, uint32_t position, uint64_t history, std::vector<Drawn>& results) {
        const uint32_t later = work.end() - 1 - position;
        if (later >= work.draws) return;
        const Sampling& sampling = work.sampling.value();
        const auto recent = std::span(work.recent).first(work.recent.empty() ? 0 : work.recent.size() - later);
        const TokenMask mask = work.masked ? work.masks.at(work.draws - 1 - later) : nullptr;
        Drawn drawn{.token = choose(history, sampling,
                                    recent.last(std::min<size_t>(recent.size(), sampling.penalty_window)), mask)};
        if (sampling.logprobs) drawn.logprobs = logprobs_of(drawn.token);
        latest_[work.slot] = std::max(drawn.token, 0);
        results.push_back(drawn);
    }

    void run(Work& work, std::vector<Drawn>& results) {
        if (work.tokens.back() == kPendingToken) work.tokens.back() = latest_[work.slot];
        if (!work.recent.empty() && work.recent.back() == kPendingToken) work.recent.back() = latest_[work.slot];
        uint64_t history = origin_of(work.second_text);
        for (uint32_t position = 0; position < work.position; ++position) {
            history = mix(history, cell_at(cells_, work.pages, position));
        }
        const StateUse& use = work.recurrent;
        require(use.from == kNoState || states_[use.from] == history, "a state holds its sequence up to the chunk");
        for (uint32_t row = 0; row < work.tokens.size(); ++row) {
            const uint32_t position = work.position + row;
            const uint64_t cell = cell_of(history, work.tokens[row], position);
            cell_at(cells_, work.pages, position) = cell;
            history = mix(history, cell);
            report(work, position, history, results);
            draw_at(work, position, history, results);
            if (use.snapshot != kNoState && row + 1 == use.snapshot_rows) states_[use.snapshot] = history;
        }
        if (use.to != kNoState) states_[use.to] = history;
        if (limits_.window > 0) run_window(work);
    }

    Limits limits_;
    std::vector<uint64_t> cells_;         // [pages][kPageTokens]
    std::vector<uint64_t> window_cells_;  // [window_pages][kPageTokens]
    std::vector<uint64_t> states_;        // [states]
    std::vector<Token> latest_;           // [sequences]
    std::deque<std::vector<Work>> steps_;
    size_t awaited_masks_ = 0;  // by the newest step
    size_t rows_ = 0;
    std::unique_ptr<FakeRunner> twin_;
    bool shares_writes_ = false;  // a draft model may fill a common prefix for two sequences at once
};

}  // namespace vkserve::fake
