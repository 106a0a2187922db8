// Seeded chi-square tests of what the GPU's sampler draws: against the exact odds, and against the reference's draws.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/gpu/devices.h"
#include "engine/ops/cases/random.h"
#include "engine/ops/reference.h"

namespace vkserve::gpu {
namespace {

constexpr uint32_t kVocabulary = 300;  // more than a shortlist holds, so both ways of selecting run
constexpr uint32_t kDraws = 2500;
constexpr double kMostDeviations = 4;  // a fair sampler exceeds this once in 30,000 seeds

using Counts = std::vector<double>;  // by token

struct Setting {
    std::string name;
    float temperature = 1;
    uint32_t top_k = 0;
    float top_p = 1;
    float min_p = 0;
    std::vector<LogitBias> biases;
    std::vector<Token> recent;  // penalised by the three constants below
};
constexpr float kRepeat = 1.2F;
constexpr float kFrequency = 0.3F;
constexpr float kPresence = 0.4F;

/// Every 40th token leads.
std::vector<float> make_logits() {
    std::vector<float> logits = ops::Random(5).normals(kVocabulary, 1.5F, -1);
    for (uint32_t token = 0; token < kVocabulary; token += 40) logits[token] = 4 - static_cast<float>(token) / 200;
    return logits;
}

double sum(const Counts& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

/// The counts that kDraws draws have on average. This shares no code with either sampler.
Counts exact_counts(const Setting& setting) {
    const std::vector<float> raw = make_logits();
    std::vector<double> logits(raw.begin(), raw.end());
    for (const LogitBias& entry : setting.biases) logits[entry.token] += entry.bias;
    Counts odds(kVocabulary);
    for (Token token = 0; token < std::ssize(odds); ++token) {
        const auto repeats = static_cast<double>(std::ranges::count(setting.recent, token));
        double logit = logits[token];
        if (repeats > 0) logit = std::min(logit / kRepeat, logit * kRepeat) - repeats * kFrequency - kPresence;
        odds[token] = std::exp(logit);
    }
    Counts kept = odds;
    std::ranges::sort(kept, std::greater{});
    if (setting.top_k > 0) kept.resize(setting.top_k);
    const double wanted = setting.top_p * sum(kept);
    while (sum(kept) - kept.back() >= wanted) kept.pop_back();
    const double least = std::max(kept.back(), setting.min_p * kept.front());
    for (double& value : odds) value = value < least ? 0 : std::pow(value, 1 / setting.temperature);
    const double total = sum(odds);
    for (double& value : odds) value *= kDraws / total;
    return odds;
}

template <typename T>
ops::Region upload(ops::Executor& executor, const std::vector<T>& values) {
    if (values.empty()) return {};
    const ops::Region region = executor.allocate(values.size() * sizeof(T));
    executor.write(region, std::as_bytes(std::span(values)));
    return region;
}

Counts drawn_counts(ops::Executor& executor, const Setting& setting, uint64_t seed) {
    const std::vector<float> row = make_logits();
    std::vector<float> logits;
    std::vector<ops::Draw> draws;
    ops::Random random(seed);
    for (uint32_t slot = 0; slot < kDraws; ++slot) {
        logits.insert(logits.end(), row.begin(), row.end());
        const uint64_t key = random.bits();
        draws.push_back({setting.temperature, setting.top_k, setting.top_p, setting.min_p, kRepeat, kFrequency,
                         kPresence, static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32), 0,
                         static_cast<uint32_t>(setting.biases.size()), 0, static_cast<uint32_t>(setting.recent.size()),
                         slot});
    }
    std::vector<Token> tokens(kDraws);
    const ops::Sample op{.logits = upload(executor, logits),
                         .draws = upload(executor, draws),
                         .biases = upload(executor, setting.biases),
                         .recent = upload(executor, setting.recent),
                         .latest = upload(executor, tokens),
                         .out = upload(executor, tokens),
                         .rows = kDraws,
                         .vocabulary = kVocabulary};
    executor.run(executor.compile({op}));
    executor.read(op.out, std::as_writable_bytes(std::span(tokens)));
    executor.finish();
    Counts counts(kVocabulary);
    for (const Token token : tokens) ++counts.at(token);
    return counts;
}

/// How far chi-square is above its mean, in standard deviations of Wilson and Hilferty's normal approximation.
/// Without `other`, `found` is compared with `exact`. Tokens are pooled, likeliest first, until 20 draws are expected.
double deviations(const Counts& exact, const Counts& found, const Counts& other = {}) {
    std::vector<size_t> tokens(kVocabulary);
    std::iota(tokens.begin(), tokens.end(), 0);
    std::ranges::sort(tokens, std::greater{}, [&](size_t token) { return exact[token]; });
    double chi_square = 0;
    double pools = 0;
    double expected = 0;
    double difference = 0;
    for (const size_t token : tokens) {
        if (exact[token] == 0 && found[token] > 0) return INFINITY;
        expected += exact[token];
        difference += found[token] - (other.empty() ? exact : other)[token];
        if (expected < 20) continue;
        chi_square += difference * difference / (other.empty() ? expected : 2 * expected);
        pools += 1;
        expected = difference = 0;
    }
    const double variance = 2 / (9 * (pools - 1));
    return (std::cbrt(chi_square / (pools - 1)) - 1 + variance) / std::sqrt(variance);
}

class SamplerOdds : public testing::Test {
protected:
    std::unique_ptr<ops::Executor> gpu = open_device("Vulkan0", "baseline");  // every rung has the same sampler
    std::unique_ptr<ops::Executor> reference = ops::make_reference_executor();
    std::vector<LogitBias> biases{{0, -INFINITY}, {7, 5}, {280, 1}, {299, 3.5F}};
    std::vector<Token> recent{40, 80, 40, 240, 40, 7};
};

TEST_F(SamplerOdds, AreTheExactOnesAndTheReferences) {
    const std::vector<Setting> settings{
        {.name = "temperature", .temperature = 1.5F},
        {.name = "top-k", .temperature = 3, .top_k = 12},
        {.name = "top-p", .temperature = 2, .top_p = 0.7F},
        {.name = "min-p", .temperature = 2, .min_p = 0.08F},
        {.name = "biases", .temperature = 0.7F, .biases = biases},
        {.name = "penalties", .top_k = 20, .recent = recent},
        {"all, at the server's defaults", 0.8F, 40, 0.95F, 0.05F, biases, recent},
    };
    uint64_t seed = 0;
    for (const Setting& setting : settings) {
        const Counts exact = exact_counts(setting);
        const Counts found = drawn_counts(*gpu, setting, ++seed);
        EXPECT_LT(deviations(exact, found), kMostDeviations) << setting.name;
        EXPECT_LT(deviations(exact, found, drawn_counts(*reference, setting, ++seed)), kMostDeviations) << setting.name;
    }
}

// The control: the same measure tells the draws from those of a setting that is slightly off.
TEST_F(SamplerOdds, DifferFromThoseOfAnotherSetting) {
    const Setting right{.name = "right", .top_k = 100, .biases = biases, .recent = recent};
    const Counts found = drawn_counts(*gpu, right, 100);
    EXPECT_LT(deviations(exact_counts(right), found), kMostDeviations);

    std::vector<Setting> wrong(5, right);
    wrong[0].temperature = 1.3F;
    wrong[1].top_k = 50;
    wrong[2].top_p = 0.97F;
    wrong[3].biases[2].bias = 0;
    wrong[4].recent[1] = 40;
    for (size_t i = 0; i < wrong.size(); ++i) {
        const Counts exact = exact_counts(wrong[i]);
        EXPECT_GT(deviations(exact, found), kMostDeviations) << i;
        EXPECT_GT(deviations(exact, found, drawn_counts(*reference, wrong[i], 101)), kMostDeviations) << i;
    }
}

}  // namespace
}  // namespace vkserve::gpu
