#include "engine/cpu/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/cpu/kernels.h"
#include "engine/ops/host_executor.h"
#include "engine/ops/reference_sampling.h"

namespace vkserve::cpu {
namespace {

using Candidate = Sampler::Candidate;

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

constexpr auto kRanksHigher = [](const Candidate& a, const Candidate& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

double mass_of(std::span<const Candidate> candidates, double best) {
    double mass = 0;
    for (const Candidate& candidate : candidates) mass += std::exp(candidate.logit - best);
    return mass;
}

Token draw_from(std::span<const Candidate> candidates, double best, const ops::Draw& draw) {
    Token winner = candidates.front().token;
    double winning = kMinusInfinity;
    const double coldness = 1.0 / draw.temperature;
    for (const auto& [logit, token] : candidates) {
        const double base = (logit - best) * coldness;
        const uint32_t hash = ops::draw_hash(draw, token);
        // The noise is below -ln(u), which the hash's leading zeros bound. That spares most tokens the logarithms.
        if (base + (std::countl_zero(hash) + 1) * std::numbers::ln2 < winning) continue;
        if (const double value = base + ops::draw_noise(hash); value > winning) {
            winning = value;
            winner = token;
        }
    }
    return winner;
}

}  // namespace

void Sampler::reserve(uint32_t vocabulary) {
    adjusted_.reserve(vocabulary);
    candidates_.reserve(vocabulary);
}

void Sampler::sample(const ops::Sample& op, uint32_t row) {
    const auto& draw = ops::element<ops::Draw>(op.draws, row);
    std::span<const float> logits = ops::row_of(op.logits, row, op.vocabulary);
    float best = largest(logits);
    if (!std::isnan(best) && (draw.bias_count > 0 || draw.recent_count > 0 || draw.mask_words > 0)) {
        adjusted_.assign(logits.begin(), logits.end());
        ops::adjust_logits(op, draw, adjusted_);
        logits = adjusted_;
        best = largest(logits);
    }
    const Token token = std::isnan(best) ? ops::kNonFiniteLogits : choose(logits, best, draw);
    ops::element<Token>(op.out, row) = token;
    ops::element<Token>(op.latest, draw.slot) = token;
}

Token Sampler::choose(std::span<const float> logits, float best, const ops::Draw& draw) {
    if (draw.temperature <= 0 || draw.top_k == 1) {
        return static_cast<Token>(std::ranges::find(logits, best) - logits.begin());
    }
    // Masked tokens cannot win, but they tie, so top-k would keep them all.
    const float unmasked = std::min(best, std::nextafter(std::numeric_limits<float>::lowest(), 0.0F));
    const double min_p_floor = draw.min_p > 0 ? best + std::log(std::min<double>(draw.min_p, 1)) : unmasked;
    if (draw.top_k > 0 && draw.top_k < logits.size()) {
        gather(logits, draw.top_k, unmasked);
        if (draw.top_p < 1) keep_mass(draw.top_p * mass_of(candidates_, best), best);
    } else if (draw.top_p < 1) {
        // All the tokens below this floor together are less likely than what top_p leaves out.
        const double floor =
            best + std::log((1 - std::max<double>(draw.top_p, 0)) / static_cast<double>(logits.size()));
        gather(logits, logits.size(), static_cast<float>(std::max(floor, min_p_floor)));
        keep_mass(double{draw.top_p} * sum_of_exponentials(logits, best), best);
    } else {
        gather(logits, logits.size(), static_cast<float>(min_p_floor));
    }
    keep_from(min_p_floor);
    return draw_from(candidates_, best, draw);
}

void Sampler::score(const ops::Score& op, uint32_t row) {
    const Token chosen = ops::element<Token>(op.chosen, row);
    if (chosen < 0) return;
    const std::span<const float> logits = ops::row_of(op.logits, row, op.vocabulary);
    const float best = largest(logits);
    const float log_total = std::log(sum_of_exponentials(logits, best));

    std::array<Candidate, kMaxTopLogprobs> top;
    top.fill({kMinusInfinity, -1});
    gather(logits, top.size(), kMinusInfinity);
    std::ranges::partial_sort_copy(candidates_, top, kRanksHigher);

    auto& out = ops::element<Logprobs>(op.out, row);
    out.chosen = {chosen, logits[chosen] - best - log_total};
    for (size_t i = 0; i < top.size(); ++i) out.top[i] = {top[i].token, top[i].logit - best - log_total};
}

void Sampler::gather(std::span<const float> logits, size_t count, float floor) {
    candidates_.clear();
    size_t crowd = 2 * count;  // thinning out only when the list has doubled keeps the time linear
    for (size_t token = 0; token < logits.size(); ++token) {
        if (!(logits[token] >= floor)) continue;
        candidates_.push_back({logits[token], static_cast<Token>(token)});
        if (candidates_.size() == crowd) {
            floor = keep_largest(count);
            crowd = 2 * candidates_.size();
        }
    }
    if (candidates_.size() > count) keep_largest(count);
}

float Sampler::keep_largest(size_t count) {
    const auto last = candidates_.begin() + static_cast<ptrdiff_t>(count) - 1;
    std::ranges::nth_element(candidates_, last, kRanksHigher);
    const float floor = last->logit;
    keep_from(floor);
    return floor;
}

void Sampler::keep_mass(double mass, double best) {
    std::span<Candidate> undecided = candidates_;  // holds the last one to be kept
    while (undecided.size() > 1) {
        const std::span<Candidate> upper = undecided.first(undecided.size() / 2);
        std::ranges::nth_element(undecided, upper.end(), kRanksHigher);
        if (const double upper_mass = mass_of(upper, best); upper_mass >= mass) {
            undecided = upper;
        } else {
            mass -= upper_mass;
            undecided = undecided.subspan(upper.size());
        }
    }
    keep_from(undecided.front().logit);
}

void Sampler::keep_from(double floor) {
    std::erase_if(candidates_, [floor](const Candidate& candidate) { return candidate.logit < floor; });
}

}  // namespace vkserve::cpu
