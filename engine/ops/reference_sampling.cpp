#include "engine/ops/reference_sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

/// Every token, the largest logit first; of equals, the lower id.
std::vector<Token> rank(std::span<const float> logits) {
    std::vector<Token> tokens(logits.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    std::ranges::stable_sort(tokens, [&](Token a, Token b) { return logits[a] > logits[b]; });
    return tokens;
}

Token choose(std::span<const float> logits, const Draw& draw) {
    std::vector<Token> kept = rank(logits);
    if (draw.temperature <= 0 || draw.top_k == 1) return kept.front();

    const double best = logits[kept.front()];
    const auto likelihood = [&](Token token) { return std::exp(logits[token] - best); };
    const auto keep_down_to = [&](Token last) {
        std::erase_if(kept, [&](Token t) { return logits[t] < logits[last]; });
    };

    if (draw.top_k > 0 && draw.top_k < kept.size()) keep_down_to(kept[draw.top_k - 1]);
    if (draw.top_p < 1) {
        double total = 0;
        for (const Token token : kept) total += likelihood(token);
        size_t last = 0;
        double share = likelihood(kept.front());
        while (share < draw.top_p * total && last + 1 < kept.size()) share += likelihood(kept[++last]);
        keep_down_to(kept[last]);
    }
    while (kept.size() > 1 && likelihood(kept.back()) < draw.min_p) kept.pop_back();

    return std::ranges::max(kept, {}, [&](Token token) {
        return (logits[token] - best) / draw.temperature + draw_noise(draw_hash(draw, token));
    });
}

}  // namespace

void adjust_logits(const Sample& op, const Draw& draw, std::span<float> logits) {
    const Region row{reinterpret_cast<uintptr_t>(logits.data()), logits.size_bytes()};
    for (const LogitBias& entry : elements<LogitBias>(op.biases, draw.first_bias, draw.bias_count)) {
        element<float>(row, static_cast<uint32_t>(entry.token)) += std::max(entry.bias, -1e30F);
    }
    std::map<Token, float> counts;
    for (const Token token : elements<Token>(op.recent, draw.first_recent, draw.recent_count)) {
        counts[resolve(token, op.latest)] += 1;
    }
    for (const auto& [token, count] : counts) {
        auto& logit = element<float>(row, token);
        logit = logit > 0 ? logit / draw.repeat_penalty : logit * draw.repeat_penalty;
        logit -= count * draw.frequency_penalty + draw.presence_penalty;
        // An extreme penalty must not make a logit infinite, as two of those have no difference.
        logit = std::clamp(logit, std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max());
    }
    if (draw.mask_words == 0) return;
    const std::span<const uint32_t> mask = elements<uint32_t>(op.masks, draw.first_mask, draw.mask_words);
    for (size_t token = 0; token < logits.size(); ++token) {
        const bool allowed = token / 32 < mask.size() && (mask[token / 32] >> (token % 32) & 1) != 0;
        if (!allowed) logits[token] = std::numeric_limits<float>::lowest();
    }
}

double draw_noise(uint32_t hash) {
    const double u = std::min(((hash >> 1) + 0.5) * 0x1p-31, 1 - 0x1p-24);
    return -std::log(-std::log1p(-u));
}

void reference_sample(const Sample& op) {
    for (uint32_t r = 0; r < op.rows; ++r) {
        const Draw& draw = element<Draw>(op.draws, r);
        const std::span<const float> row = row_of(op.logits, r, op.vocabulary);
        Token token = kNonFiniteLogits;
        if (std::ranges::all_of(row, [](float logit) { return std::isfinite(logit); })) {
            std::vector<float> logits(row.begin(), row.end());
            adjust_logits(op, draw, logits);
            token = choose(logits, draw);
        }
        element<Token>(op.out, r) = token;
        element<Token>(op.latest, draw.slot) = token;
    }
}

void reference_score(const Score& op) {
    for (uint32_t r = 0; r < op.rows; ++r) {
        const Token chosen = element<Token>(op.chosen, r);
        if (chosen < 0) continue;
        const std::span<const float> logits = row_of(op.logits, r, op.vocabulary);
        const std::vector<Token> ranked = rank(logits);
        const double best = logits[ranked.front()];
        double total = 0;
        for (const float logit : logits) total += std::exp(logit - best);
        const auto entry = [&](Token token) {
            return TokenLogprob{token, static_cast<float>(logits[token] - best - std::log(total))};
        };
        auto& out = element<Logprobs>(op.out, r);
        out.chosen = entry(chosen);
        out.top.fill({-1, -std::numeric_limits<float>::infinity()});
        for (size_t i = 0; i < std::min(out.top.size(), ranked.size()); ++i) out.top[i] = entry(ranked[i]);
    }
}

}  // namespace vkserve::ops
