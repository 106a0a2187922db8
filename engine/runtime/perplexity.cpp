#include "engine/runtime/perplexity.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/base/integers.h"
#include "engine/cpu/thread_pool.h"

namespace vkserve::runtime {
namespace {

constexpr uint32_t kDefaultStepTokens = 512;
constexpr uint32_t kMostScoredInAStep = 1024;  // each takes a row of logits on the device and on the host

void to_logprobs(std::span<float> logits) {
    const float best = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - best);
    const double log_total = best + std::log(total);
    for (float& logit : logits) logit = static_cast<float>(logit - log_total);
}

RowScore compare(std::span<const float> logprobs, std::span<const float> base, Token next) {
    double divergence = 0;
    for (size_t i = 0; i < base.size(); ++i) {
        if (base[i] > kLeastBaseLogprob) divergence += std::exp(base[i]) * (double{base[i]} - logprobs[i]);
    }
    const auto top = std::ranges::max_element(logprobs) - logprobs.begin();
    return {.loss = -logprobs[next],
            .base_loss = -base[next],
            .divergence = divergence,
            .same_top = base[top] == std::ranges::max(base)};
}

class Scorer {
public:
    Scorer(ModelRunner& runner, const Scoring& scoring)
        : runner_(runner),
          scoring_(scoring),
          windows_(scoring.windows),
          rows_each_(runner.limits().step_tokens / scoring.parallel),
          draws_each_(runner.limits().sequences / scoring.parallel),
          pages_(runner.limits().pages),
          scores_(windows_.scored()),
          pool_(usable_cores()) {
        std::iota(pages_.begin(), pages_.end(), 0);
    }

    std::vector<RowScore> run() && {
        for (size_t first = 0; first < windows_.count(); first += scoring_.parallel) {
            const auto count = static_cast<uint32_t>(std::min<size_t>(scoring_.parallel, windows_.count() - first));
            run_side_by_side(first, count);
            scoring_.progress(std::span(scores_).first((first + count) * windows_.scored_in_each()));
        }
        return std::move(scores_);
    }

private:
    /// A scored row.
    struct Place {
        size_t window = 0;
        uint32_t position = 0;
    };

    void run_side_by_side(size_t first_window, uint32_t count) {
        const size_t length = windows_.length;
        const std::span<const Token> text = std::span(windows_.tokens).subspan(first_window * length, count * length);
        std::vector<Token> tokens(text.begin(), text.end());
        for (uint32_t w = 0; w < count && scoring_.bos; ++w) tokens[w * length] = *scoring_.bos;

        const size_t pages_each = ceil_div(length, kPageTokens);
        const uint32_t inputs = windows_.length - 1;  // the last token is only predicted
        for (uint32_t begin = 0; begin < inputs;) {
            const uint32_t scored_from = std::max(begin, windows_.first_scored());
            const uint32_t end = std::min({begin + rows_each_, scored_from + draws_each_, inputs});
            std::vector<Chunk> step;
            std::vector<Place> places;
            for (uint32_t w = 0; w < count; ++w) {
                step.push_back(
                    with_own_memory(w, {.slot = w,
                                        .position = begin,
                                        .tokens = std::span(tokens).subspan((w * length) + begin, end - begin),
                                        .pages = std::span(pages_).subspan(w * pages_each, pages_each),
                                        .sampling = end > scored_from ? &greedy_ : nullptr,
                                        .draws = end - std::min(end, scored_from)}));
                for (uint32_t row = scored_from; row < end; ++row) places.push_back({first_window + w, row});
            }
            run_step(step, places);
            begin = end;
        }
    }

    void run_step(std::span<const Chunk> step, std::span<const Place> places) {
        runner_.submit(step);
        const std::vector<Drawn> drawn = runner_.collect();
        if (places.empty()) return;
        for (size_t i = 0; i < places.size(); ++i) {
            if (drawn[i].token >= 0) continue;
            fail("the logits at position {} of window {} are not finite", places[i].position, places[i].window + 1);
        }
        std::vector<float> logits = runner_.read_logits();
        const size_t vocabulary = logits.size() / places.size();
        const auto row = [&](size_t i) { return std::span(logits).subspan(i * vocabulary, vocabulary); };
        pool_.run(places.size(), [&](uint32_t i, uint32_t /*thread*/) {
            to_logprobs(row(i));
            scores_[index_of(places[i])] = score(row(i), places[i]);
        });
        if (scoring_.new_base == nullptr) return;
        for (size_t i = 0; i < places.size(); ++i) scoring_.new_base->write_row(index_of(places[i]), row(i));
    }

    [[nodiscard]] size_t index_of(const Place& place) const {
        return (place.window * windows_.scored_in_each()) + place.position - windows_.first_scored();
    }

    [[nodiscard]] RowScore score(std::span<const float> logprobs, const Place& place) const {
        const Token next = windows_.tokens[(place.window * windows_.length) + place.position + 1];
        if (scoring_.base == nullptr) return {.loss = -logprobs[next]};
        return compare(logprobs, scoring_.base->row(index_of(place)), next);
    }

    ModelRunner& runner_;
    const Scoring& scoring_;
    const Windows& windows_;
    const Sampling greedy_{.temperature = 0};  // the draws only tell whether the logits are finite
    uint32_t rows_each_;                       // of a window in a step
    uint32_t draws_each_;                      // the most of those that can be scored
    std::vector<uint32_t> pages_;
    std::vector<RowScore> scores_;
    cpu::ThreadPool pool_;
};

}  // namespace

LoadOptions fit_to_scoring(LoadOptions load, const Scoring& scoring) {
    if (load.micro_batch == 0) load.micro_batch = kDefaultStepTokens;
    const uint32_t step_tokens = load.batch > 0 ? std::min(load.batch, load.micro_batch) : load.micro_batch;
    const uint32_t scored_each =
        std::min(std::min(step_tokens, kMostScoredInAStep) / scoring.parallel, scoring.windows.scored_in_each());
    load.sequences = std::max(scored_each, 1U) * scoring.parallel;
    const uint64_t cache_tokens = round_up(uint64_t{scoring.windows.length}, kPageTokens) * scoring.parallel;
    load.context = static_cast<uint32_t>(std::min<uint64_t>(cache_tokens, std::numeric_limits<uint32_t>::max()));
    load.full_windows = true;
    load.states = scoring.parallel;
    return load;
}

std::vector<RowScore> score_windows(ModelRunner& runner, const Scoring& scoring) {
    return Scorer(runner, scoring).run();
}

}  // namespace vkserve::runtime
