#include "engine/speculate/lengths.h"

#include <algorithm>
#include <utility>

namespace vkserve::speculate {
namespace {

struct Guess {
    double chance;
    uint32_t length;  // of its draft, with it
    uint32_t offer;
};

/// The first `most` by `rank`, which puts the tokens of a draft in their order.
std::vector<Guess> first_guesses(std::span<const Offer> offers, size_t most, const auto& rank) {
    std::vector<Guess> guesses;
    for (uint32_t offer = 0; offer < offers.size(); ++offer) {
        uint32_t length = 0;
        for (const double chance : offers[offer].chances) guesses.push_back({chance, ++length, offer});
    }
    most = std::min(most, guesses.size());
    std::ranges::partial_sort(guesses, guesses.begin() + static_cast<ptrdiff_t>(most), {}, rank);
    guesses.resize(most);
    return guesses;
}

std::vector<uint32_t> lengths_of(std::span<const Guess> guesses, size_t offers) {
    std::vector<uint32_t> tokens(offers);
    for (const Guess& guess : guesses) tokens[guess.offer] = guess.length;
    return tokens;
}

}  // namespace

// Every token costs a row, so the likeliest go first. Prices rise unevenly, so every count is tried.
Lengths choose_lengths(std::span<const Offer> offers, const Prices& prices, uint32_t most_tokens) {
    const bool has_passes = std::ranges::any_of(offers, &Offer::is_computed);
    const std::vector<Guess> guesses =
        first_guesses(offers, std::min(most_tokens, has_passes ? prices.most_with_passes : prices.most_tokens),
                      [](const Guess& one) { return std::pair(-one.chance, one.length); });
    const auto streams = static_cast<double>(offers.size());
    double expected = streams;  // tokens
    Lengths best;
    uint32_t best_count = 0;
    uint32_t passes = 0;
    for (uint32_t count = 1; count <= guesses.size(); ++count) {
        const Guess& guess = guesses[count - 1];
        expected += guess.chance;
        if (offers[guess.offer].is_computed) passes = std::max(passes, guess.length);
        const double price = prices.of_round(count, passes);
        if (expected / streams / price <= best.speedup) continue;
        best = {.speedup = expected / streams / price, .price = price};
        best_count = count;
    }
    best.tokens = lengths_of(std::span(guesses).first(best_count), offers.size());
    return best;
}

Lengths longest_lengths(std::span<const Offer> offers, uint32_t most_tokens) {
    const auto rank = [](const Guess& one) { return std::pair(one.length, one.offer); };
    return {lengths_of(first_guesses(offers, most_tokens, rank), offers.size())};
}

}  // namespace vkserve::speculate
