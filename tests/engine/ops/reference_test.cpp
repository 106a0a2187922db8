// The reference's ops on logits, against numbers worked out by hand. Its other ops meet outside implementations
// in tests/oracle.

#include "engine/ops/reference.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "engine/base/error.h"
#include "engine/ops/cases/random.h"

namespace vkserve::ops {
namespace {

using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr Draw kPlain{.temperature = 1, .top_p = 1, .repeat_penalty = 1};

template <typename T>
Region region_of(const std::vector<T>& values) {
    return {reinterpret_cast<uintptr_t>(values.data()), values.size() * sizeof(T)};
}

void run(const Op& op) {
    static const auto reference = make_reference_executor();
    reference->run(reference->compile({op}));
}

Floats logarithms(Floats values) {
    for (float& value : values) value = std::log(value);
    return values;
}

struct Request {
    Floats logits = logarithms({0.1F, 0.4F, 0.2F, 0.3F});
    Draw draw = kPlain;
    std::vector<LogitBias> biases;
    std::vector<Token> recent;
    std::vector<uint32_t> mask;

    [[nodiscard]] Token sample(uint64_t key = 0) const {
        std::vector<Draw> draws{draw};
        draws[0].key_low = static_cast<uint32_t>(key);
        draws[0].key_high = static_cast<uint32_t>(key >> 32);
        draws[0].bias_count = biases.size();
        draws[0].recent_count = recent.size();
        draws[0].mask_words = mask.size();
        std::vector<Token> latest{3};
        std::vector<Token> out(1);
        run(Sample{region_of(logits), region_of(draws), region_of(biases), region_of(recent), region_of(latest),
                   region_of(out), 1, static_cast<uint32_t>(logits.size()), region_of(mask)});
        EXPECT_EQ(latest, out);
        return out[0];
    }

    /// Tokens come in proportion to `weights`, within four standard deviations.
    void expect_odds(const std::vector<double>& weights) const {
        constexpr int kDraws = 20000;
        Random random(1);
        std::vector<int> counts(weights.size());
        for (int i = 0; i < kDraws; ++i) ++counts.at(sample(random.bits()));
        double total = 0;
        for (const double weight : weights) total += weight;
        for (size_t token = 0; token < weights.size(); ++token) {
            const double p = weights[token] / total;
            EXPECT_NEAR(counts[token], kDraws * p, 4 * std::sqrt(kDraws * p * (1 - p))) << "token " << token;
        }
    }
};

class ReferenceSample : public testing::Test, public Request {};

TEST_F(ReferenceSample, DrawsFromTheSoftMax) { expect_odds({1, 4, 2, 3}); }

TEST_F(ReferenceSample, HalfTheTemperatureSquaresTheOdds) {
    draw.temperature = 0.5F;
    expect_odds({1, 16, 4, 9});
}

TEST_F(ReferenceSample, TopKKeepsEqualsTogether) {
    draw.top_k = 2;
    expect_odds({0, 4, 0, 3});
    logits = logarithms({2, 4, 2, 1});
    expect_odds({2, 4, 2, 0});
}

TEST_F(ReferenceSample, TopPIsAShareOfWhatTopKKept) {
    draw.top_p = 0.75F;  // 0.4 + 0.3 falls short of it, and 7 of 9 does not
    expect_odds({0, 4, 2, 3});
    draw.top_k = 3;
    expect_odds({0, 4, 0, 3});
}

TEST_F(ReferenceSample, FiltersComeBeforeTheTemperature) {
    draw.temperature = 0.5F;
    draw.min_p = 0.45F;  // 2 / 4 passes, and 4 / 16 would not
    expect_odds({0, 16, 4, 9});
    draw.min_p = 0;
    draw.top_p = 0.75F;
    expect_odds({0, 16, 4, 9});
}

TEST_F(ReferenceSample, BiasesMultiplyTheOddsOrBan) {
    biases = {{0, std::log(5.0F)}, {1, -kInfinity}};
    expect_odds({5, 0, 2, 3});
}

TEST_F(ReferenceSample, AMaskComesBeforeTheFiltersAndBeatsAnyBias) {
    mask = {0b1101};
    draw.top_k = 2;
    expect_odds({0, 0, 2, 3});
    mask = {0b0001};
    biases = {{0, -kInfinity}, {1, 1e9F}};
    expect_odds({1, 0, 0, 0});
}

TEST_F(ReferenceSample, RepeatPenaltyActsOnceAndBySign) {
    logits = logarithms({9, 0.5F, 2, 4});
    draw.repeat_penalty = 2;
    recent = {0, 1, 0, latest_of(0)};
    expect_odds({3, 0.25, 2, 2});
}

TEST_F(ReferenceSample, FrequencyCountsAndPresenceDoesNot) {
    draw.frequency_penalty = std::log(2.0F);
    draw.presence_penalty = std::log(1.5F);
    recent = {1, 3, 1};
    expect_odds({1, 4.0 / 6, 2, 1});
}

TEST_F(ReferenceSample, GreedyTakesTheFirstOfTheLargest) {
    logits = {1, 5, 5, 2};
    draw.temperature = 0;
    EXPECT_EQ(sample(), 1);
}

TEST_F(ReferenceSample, ReportsLogitsThatAreNotFinite) {
    for (const float spoiled : {kInfinity, -kInfinity, std::nanf("")}) {
        logits[2] = spoiled;
        EXPECT_EQ(sample(), kNonFiniteLogits);
    }
}

TEST_F(ReferenceSample, RefusesATokenOutsideTheVocabulary) {
    biases = {{4, 1}};
    EXPECT_THROW(std::ignore = sample(), Error);
}

TEST(ReferenceScore, GivesLogProbabilitiesInOrder) {
    const Floats logits = logarithms({20, 50, 10, 20});
    const std::vector<Token> chosen{2};
    std::vector<Logprobs> out(1);
    run(Score{region_of(logits), region_of(chosen), region_of(out), 1, 4});
    const auto is = [](Token token, float p) {
        return testing::FieldsAre(token, testing::FloatNear(std::log(p), 1e-6F));
    };
    EXPECT_THAT(out[0].chosen, is(2, 0.1F));
    EXPECT_THAT(out[0].top[0], is(1, 0.5F));
    EXPECT_THAT(out[0].top[1], is(0, 0.2F));
    EXPECT_THAT(out[0].top[2], is(3, 0.2F));
    EXPECT_THAT(out[0].top[3], is(2, 0.1F));
    EXPECT_EQ(out[0].top[4].token, -1);
}

}  // namespace
}  // namespace vkserve::ops
