#include "engine/speculate/step_costs.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace vkserve::speculate {
namespace {

// In steps. Timing a load takes four plain ones, so that gives up under 2% of what drafts gain.
constexpr uint64_t kPlainLifetime = 256;
constexpr double kPriceHalfLife = 1024;

constexpr double kNewestShare = 0.25;  // of a price that is fresh

// Hopes, in plain steps, which the first round replaces.
constexpr double kUntimedPass = 0.1;
constexpr double kUntimedToken = 0.02;
constexpr double kUntimedReadToken = 0.01;

constexpr uint32_t kFirstDraftTokens = 4;
// Every round has a fixed cost on the host. With fewer tokens that passes for theirs, and rules out the longer drafts
// that would repay it.
constexpr uint32_t kFirstTokensOfAStream = 2;

double faded(uint64_t steps) { return std::exp2(-static_cast<double>(steps) / kPriceHalfLife); }

}  // namespace

// Past the last point, a token is taken to cost half the mean so far: rows get cheaper as their number grows.
double Prices::of_round(uint32_t draft_tokens, uint32_t passes) const {
    const double tokens = draft_tokens;
    const auto above = std::ranges::upper_bound(verifying, tokens, {}, &Point::draft_tokens);
    const Point& below = *std::prev(above);
    double slope = below.draft_tokens > 0 ? below.extra / below.draft_tokens / 2 : kUntimedToken;
    if (above != verifying.end()) slope = (above->extra - below.extra) / (above->draft_tokens - below.draft_tokens);
    return 1 + below.extra + (slope * (tokens - below.draft_tokens)) + (passes * pass);
}

// Attention's time grows with the positions. A time that is too long would make losses look like gains.
bool StepCosts::is_current(const Plain& plain, Load load) const {
    return steps_ - plain.noted_at <= kPlainLifetime &&
           load.positions + 512 >= plain.positions - plain.positions / 10 &&
           load.positions <= plain.positions + plain.positions / 2 + 2048;
}

void StepCosts::note_plain(Load load, double seconds) {
    Plain& plain = plain_[load.streams];
    plain = {load.positions, steps_, seconds, is_current(plain, load) ? plain.latest : 0};
}

double StepCosts::freshness(const Price& price) const {
    return price.noted_at == 0 ? 0 : faded(steps_ - price.noted_at);
}

// Delays only ever add time, so a lower sample counts for more than a higher one.
void StepCosts::update(Price& price, double draft_tokens, double time) const {
    const double share = std::max(time < price.time ? 2 * kNewestShare : kNewestShare, 1 - freshness(price));
    price = {std::lerp(price.draft_tokens, draft_tokens, share), std::lerp(price.time, time, share), steps_};
}

void StepCosts::note_verifying(uint32_t streams, uint32_t draft_tokens, double time) {
    Price& price = rounds_[std::bit_width(streams)].verifying[std::bit_width(draft_tokens)];
    update(price, draft_tokens, std::max(time - 1, 0.0));
}

void StepCosts::note_pass(uint32_t streams, double time) { update(rounds_[std::bit_width(streams)].pass, 0, time); }

void StepCosts::note_reading(uint32_t tokens, double seconds) { update(reading_, 0, seconds / tokens); }

std::optional<Prices> StepCosts::prices(Load load) const {
    const auto plain = plain_.find(load.streams);
    if (plain == plain_.end() || plain->second.previous == 0 || !is_current(plain->second, load)) return std::nullopt;
    Prices prices{.plain_seconds = std::min(plain->second.latest, plain->second.previous),
                  .pass = kUntimedPass,
                  .verifying = {{0, 0}},
                  .most_tokens = std::max(kFirstDraftTokens, kFirstTokensOfAStream * load.streams),
                  .most_with_passes = std::max(kFirstDraftTokens, load.streams / 2)};
    // The hope fades too, or it could forbid the very reading that would replace it.
    prices.read_token = (reading_.noted_at > 0 ? reading_.time / prices.plain_seconds : kUntimedReadToken) *
                        faded(steps_ - reading_.noted_at);
    const auto rounds = rounds_.find(std::bit_width(load.streams));
    if (rounds == rounds_.end()) return prices;
    for (const auto& [width, price] : rounds->second.verifying) {
        prices.verifying.push_back({price.draft_tokens, price.time * freshness(price)});
        prices.most_tokens = std::max(prices.most_tokens, (2U << width) - 1);
    }
    if (const Price& pass = rounds->second.pass; pass.noted_at > 0) {
        prices.pass = pass.time * freshness(pass);
        prices.most_with_passes = prices.most_tokens;
    }
    return prices;
}

}  // namespace vkserve::speculate
