#include "engine/speculate/drafter.h"

#include <algorithm>
#include <utility>

namespace vkserve::speculate {
namespace {

constexpr Token kLatestGuess[] = {kPendingToken};

/// One order's draws.
struct Guesser {
    Sampling sampling;
    std::vector<Token> recent;  // with the guesses so far

    Guesser(const Stream& stream, uint32_t vocabulary)
        : sampling(*stream.sampling), recent(known_to(vocabulary, sampling.penalised(stream.tokens))) {
        sampling.logprobs = false;
        std::erase_if(sampling.biases, [&](LogitBias bias) { return std::cmp_greater_equal(bias.token, vocabulary); });
    }
};

}  // namespace

std::vector<Token> known_to(uint32_t vocabulary, std::span<const Token> tokens) {
    std::vector<Token> known(tokens.begin(), tokens.end());
    std::ranges::replace_if(known, [&](Token token) { return std::cmp_greater_equal(token, vocabulary); }, 0);
    return known;
}

// As in decoding, a pass is submitted before the one before it is read.
std::vector<Draft> run_passes(Runner& runner, std::span<const Order> orders, const ChunkMaker& make_chunk) {
    std::vector<Guesser> guessers;
    for (const Order& order : orders) guessers.emplace_back(order.stream, runner.vocabulary());
    std::vector<Draft> drafts(orders.size());
    for (uint32_t pass = 0; pass <= orders.front().tokens; ++pass) {
        std::vector<Chunk> step;
        for (uint32_t i = 0; i < orders.size() && pass < orders[i].tokens; ++i) {
            auto& [sampling, recent] = guessers[i];
            Chunk& chunk = step.emplace_back(make_chunk(i, pass));
            if (pass > 1) recent.back() = std::max(drafts[i].back(), 0);
            if (pass > 0) recent.push_back(kPendingToken);
            if (pass > 0) chunk.tokens = kLatestGuess;
            chunk.sampling = &sampling;
            chunk.recent = sampling.penalised(recent);
        }
        if (!step.empty()) runner.submit(step);
        if (pass == 0) continue;
        auto draft = drafts.begin();
        for (const Drawn& drawn : runner.collect()) draft++->push_back(drawn.token);
    }
    return drafts;
}

}  // namespace vkserve::speculate
