// Cases for the ops on logits: Sample and Score.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "engine/ops/cases/trial.h"
#include "engine/ops/floats.h"

namespace vkserve::ops {
namespace {

constexpr double kLogprobTolerance = 1e-4;  // absolute; a float near 100 is exact to 4e-6

enum class Logits : uint8_t {
    kSpread,  // as a model's are, with a few tokens well ahead
    kTied,    // whole numbers, so that many are equal
    kEqual,
    kFlat,      // all within a small fraction of one another
    kHigh,      // their exponentials overflow
    kNegative,  // all of them
    kFalling,   // low ids lead, as in real vocabularies, so the best ones are neighbours
    kWithNan,
    kPlusInfinity,
    kMinusInfinity,
};

std::vector<float> make_logits(Logits kind, uint32_t vocabulary, Random& random) {
    using enum Logits;
    std::vector<float> logits = random.normals(vocabulary, 2);
    for (int i = 0; i < 12; ++i) {
        float& leader = logits[i == 0 ? vocabulary - 1 : random.below(vocabulary)];
        leader = random.uniform(8, 12);
    }
    for (float& logit : logits) {
        if (kind == kTied) logit = std::round(logit);
        if (kind == kEqual) logit = 1.5F;
        if (kind == kFlat) logit = 3 + logit / 1024;
        if (kind == kHigh) logit += 100;
        if (kind == kNegative) logit -= 14;
    }
    for (uint32_t token = 0; kind == kFalling && token < vocabulary; ++token) {
        logits[token] -= 4 * std::log1p(static_cast<float>(token));
    }
    float& spoiled = logits[random.below(vocabulary)];
    if (kind == kWithNan) spoiled = kNan;
    if (kind == kPlusInfinity) spoiled = kInfinity;
    if (kind == kMinusInfinity) spoiled = -kInfinity;
    return logits;
}

enum class Biases : uint8_t { kNone, kSome, kBanLeaders, kMany };

/// What a mask allows, besides one token at random. The leaders are left out.
enum class Mask : uint8_t { kAbsent, kOne, kFew, kHalf, kNearlyAll, kFirstWord };

struct Setting {
    float temperature = 1;
    uint32_t top_k = 0;
    float top_p = 1;
    float min_p = 0;
    float repeat = 1;
    float frequency = 0;
    float presence = 0;
    uint32_t recent = 0;
    Biases biases = Biases::kNone;
    Logits logits = Logits::kSpread;
    Mask mask = Mask::kAbsent;
};

// At this temperature the kept tokens are about equally likely, so keeping one too many or too few soon shows.
constexpr float kHot = 50;

constexpr auto kSettings = std::to_array<Setting>({
    {.temperature = 0},
    {.temperature = -1, .logits = Logits::kTied},
    {.top_k = 1, .logits = Logits::kEqual},
    {},
    {.temperature = 1e-6F, .logits = Logits::kHigh},
    {.temperature = 2, .logits = Logits::kNegative},
    {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F},
    {.temperature = kHot, .top_k = 3},
    {.temperature = kHot, .top_k = 2, .logits = Logits::kTied},
    {.temperature = kHot, .top_k = 6, .top_p = 0.99F, .logits = Logits::kFalling},
    {.temperature = kHot, .top_k = 40, .top_p = 0.999F, .biases = Biases::kSome, .logits = Logits::kFalling},
    {.temperature = kHot, .top_k = 90},
    {.temperature = kHot, .top_k = 200, .top_p = 0.98F, .repeat = 2, .recent = 64},
    {.temperature = kHot, .top_k = 700, .logits = Logits::kNegative},
    {.temperature = kHot, .top_k = 1000000},
    {.temperature = kHot, .top_k = 40, .logits = Logits::kFlat},
    {.temperature = kHot, .top_p = 0.45F},
    {.temperature = kHot, .top_p = 0, .logits = Logits::kTied},
    {.temperature = kHot, .top_p = 0.97F, .logits = Logits::kHigh},
    {.temperature = kHot, .top_p = 0.31F, .logits = Logits::kFlat},
    {.temperature = kHot, .top_k = 5, .top_p = 0.7F},
    {.temperature = kHot, .top_k = 2, .top_p = 0.1F, .min_p = 0.9F, .logits = Logits::kEqual},
    {.temperature = kHot, .min_p = 0.2F},
    {.temperature = kHot, .top_p = 0.8F, .min_p = 0.3F, .logits = Logits::kTied},
    {.temperature = 0, .repeat = 1.3F, .recent = 8},
    {.temperature = 0, .repeat = 1.3F, .recent = 8, .logits = Logits::kNegative},
    {.temperature = 0, .frequency = 0.4F, .recent = 20},
    {.temperature = 0, .presence = 1.1F, .recent = 20},
    {.top_k = 8, .repeat = 0.9F, .frequency = -0.01F, .presence = 0.3F, .recent = kMaxPenaltyWindow},
    {.temperature = 0, .repeat = 1.5F, .recent = 8, .biases = Biases::kSome},
    {.temperature = 0, .biases = Biases::kBanLeaders},
    {.temperature = kHot, .top_k = 4, .top_p = 0.9F, .biases = Biases::kBanLeaders},
    {.temperature = kHot, .biases = Biases::kBanLeaders},
    {.top_k = 40, .biases = Biases::kMany},
    {.logits = Logits::kWithNan},
    {.temperature = 0, .logits = Logits::kPlusInfinity},
    {.top_k = 40, .logits = Logits::kMinusInfinity},
    {.temperature = 0, .mask = Mask::kOne},
    {.temperature = kHot, .top_k = 40, .top_p = 0.95F, .mask = Mask::kFew},
    {.temperature = kHot, .top_k = 700, .biases = Biases::kSome, .mask = Mask::kFew},
    {.temperature = kHot, .top_p = 0.9F, .mask = Mask::kFirstWord},
    {.temperature = kHot, .mask = Mask::kHalf},
    {.temperature = 0.8F, .top_k = 40, .min_p = 0.05F, .repeat = 1.3F, .recent = 8, .mask = Mask::kNearlyAll},
    {.logits = Logits::kWithNan, .mask = Mask::kOne},
});

/// Biases and penalties are aimed at the largest logits, where they change the outcome.
std::vector<Token> leaders_of(const std::vector<float>& logits) {
    std::vector<Token> tokens(logits.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    std::vector<Token> leaders(std::min<size_t>(6, logits.size() - 1));
    std::ranges::partial_sort_copy(
        tokens, leaders, [&](Token a, Token b) { return logits[a] > logits[b] || (logits[a] == logits[b] && a < b); });
    return leaders;
}

/// The buffers of a Sample.
struct SampleData {
    std::vector<float> logits;
    std::vector<Draw> draws;
    std::vector<LogitBias> biases;
    std::vector<Token> recent;
    std::vector<Token> latest;
    std::vector<uint32_t> masks;

    void add_mask(Mask kind, const std::vector<Token>& leaders, uint32_t vocabulary, Random& random) {
        const uint32_t tokens = kind == Mask::kFirstWord ? std::min(vocabulary, 32U) : vocabulary;
        std::vector<uint32_t> mask((tokens + 31) / 32);
        for (uint32_t& word : mask) {
            if (kind == Mask::kHalf || kind == Mask::kFirstWord) word = static_cast<uint32_t>(random.bits());
            if (kind == Mask::kNearlyAll) word = ~0U;
        }
        for (const Token token : leaders) {
            if (std::cmp_less(token, tokens)) mask[token / 32] &= ~(1U << (token % 32));
        }
        for (int i = 0; i < (kind == Mask::kFew ? 9 : 1); ++i) {
            const uint32_t token = random.below(tokens);
            mask[token / 32] |= 1U << (token % 32);
        }
        masks.insert(masks.end(), mask.begin(), mask.end());
    }

    void add_biases(Biases kind, const std::vector<Token>& leaders, uint32_t vocabulary, Random& random) {
        if (kind == Biases::kMany) {
            const std::vector<uint32_t> tokens = random.permutation(vocabulary);
            for (uint32_t i = 0; i < std::min(vocabulary, kMaxLogitBiases); ++i) {
                biases.push_back({static_cast<Token>(tokens[i]), 3 * random.normal()});
            }
            return;
        }
        for (const Token token : leaders) {
            biases.push_back({token, kind == Biases::kBanLeaders ? -kInfinity : 3 * random.normal()});
        }
    }

    void add_recent(uint32_t count, uint32_t slot, const std::vector<Token>& leaders, uint32_t vocabulary,
                    Random& random) {
        for (uint32_t i = 1; i < count; ++i) {
            const bool leader = i < 16 || random.below(64) == 0;
            recent.push_back(leader ? leaders[random.below(leaders.size())]
                                    : static_cast<Token>(random.below(vocabulary)));
        }
        recent.push_back(latest_of(slot));
        latest[slot] = leaders.front();
    }

    void add_row(const Setting& setting, uint32_t slot, uint32_t vocabulary, Random& random) {
        const std::vector<float> row = make_logits(setting.logits, vocabulary, random);
        logits.insert(logits.end(), row.begin(), row.end());
        const auto first_bias = static_cast<uint32_t>(biases.size());
        const auto first_recent = static_cast<uint32_t>(recent.size());
        if (setting.biases != Biases::kNone) add_biases(setting.biases, leaders_of(row), vocabulary, random);
        if (setting.recent > 0) add_recent(setting.recent, slot, leaders_of(row), vocabulary, random);
        const auto first_mask = static_cast<uint32_t>(masks.size());
        if (setting.mask != Mask::kAbsent) add_mask(setting.mask, leaders_of(row), vocabulary, random);
        const uint64_t key = random.bits();
        draws.push_back({setting.temperature, setting.top_k, setting.top_p, setting.min_p, setting.repeat,
                         setting.frequency, setting.presence, static_cast<uint32_t>(key),
                         static_cast<uint32_t>(key >> 32), first_bias,
                         static_cast<uint32_t>(biases.size()) - first_bias, first_recent, setting.recent, slot,
                         first_mask, static_cast<uint32_t>(masks.size()) - first_mask});
    }
};

double count_wrong_tokens(const Trial& actual, const Trial& expected) {
    double wrong = 0;
    for (const size_t index : {0, 1}) {
        const std::vector<Token> found = actual.result<Token>(index);
        const std::vector<Token> wanted = expected.result<Token>(index);
        for (size_t i = 0; i < wanted.size(); ++i) wrong += found[i] == wanted[i] ? 0 : 1;
    }
    return wrong;
}

double difference(const TokenLogprob& found, const TokenLogprob& wanted) {
    if (found.token != wanted.token) return kInfinity;
    if (wanted.token < 0) return 0;
    return std::isnan(found.logprob) ? kInfinity : std::abs(found.logprob - wanted.logprob);
}

double largest_logprob_difference(const Trial& actual, const Trial& expected) {
    const std::vector<Logprobs> found = actual.result<Logprobs>();
    const std::vector<Logprobs> wanted = expected.result<Logprobs>();
    double largest = 0;
    for (size_t r = 0; r < wanted.size(); ++r) {
        if (std::isnan(wanted[r].chosen.logprob)) continue;  // a row without a token
        largest = std::max(largest, logprob_error(found[r], wanted[r]));
    }
    return largest;
}

}  // namespace

double logprob_error(const Logprobs& found, const Logprobs& wanted) {
    double largest = difference(found.chosen, wanted.chosen);
    for (size_t i = 0; i < kMaxTopLogprobs; ++i) largest = std::max(largest, difference(found.top[i], wanted.top[i]));
    return largest;
}

Case sample_case(uint32_t vocabulary, uint32_t rounds) {
    const auto rows = static_cast<uint32_t>(rounds * kSettings.size());
    const Setup setup = [=](Trial& trial, Random& random) {
        const std::vector<uint32_t> slots = random.permutation(rows + 4);
        SampleData data{.latest = std::vector<Token>(slots.size(), 1)};
        for (uint32_t r = 0; r < rows; ++r) data.add_row(kSettings[r % kSettings.size()], slots[r], vocabulary, random);
        return Sample{
            .logits = trial.input(data.logits),
            .draws = trial.input(data.draws),
            .biases = trial.input(data.biases),
            .recent = trial.input(data.recent),
            .latest = trial.updated(data.latest),
            .out = trial.output<Token>(rows),
            .rows = rows,
            .vocabulary = vocabulary,
            .masks = trial.input(data.masks),
        };
    };
    return make_case("SAMPLE", fmt::format("{} rows of {}", rows, vocabulary), 0, setup, count_wrong_tokens);
}

Case score_case(uint32_t vocabulary) {
    const Setup setup = [=](Trial& trial, Random& random) {
        using enum Logits;
        std::vector<float> logits;
        std::vector<Token> chosen;
        for (const Logits kind : {kSpread, kTied, kWithNan, kEqual, kFlat, kHigh, kNegative, kFalling}) {
            const std::vector<float> row = make_logits(kind, vocabulary, random);
            logits.insert(logits.end(), row.begin(), row.end());
            chosen.push_back(kind == kWithNan ? kNonFiniteLogits : static_cast<Token>(random.below(vocabulary)));
        }
        return Score{trial.input(logits), trial.input(chosen), trial.output<Logprobs>(chosen.size()),
                     static_cast<uint32_t>(chosen.size()), vocabulary};
    };
    return make_case("LOGPROBS", fmt::format("rows of {}", vocabulary), kLogprobTolerance, setup,
                     largest_logprob_difference);
}

}  // namespace vkserve::ops
