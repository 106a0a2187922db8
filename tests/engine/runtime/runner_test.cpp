#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "engine/base/error.h"
#include "engine/runtime/benchmark.h"
#include "tests/engine/runtime/rig.h"

namespace vkserve::runtime {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Runner, APendingTokenIsTheOneDrawnOnOneStageOrTwo) {
    const Sampling sampling{.presence_penalty = 100, .seed = 3};
    const std::vector<Token> expected = generate(Rig(), sampling, false);
    EXPECT_EQ(std::set(expected.begin(), expected.end()).size(), expected.size()) << "the penalty bans repeats";
    for (const int32_t split : {-1, 1, 2}) EXPECT_EQ(generate(Rig(split), sampling, true, 2), expected) << split;
}

TEST(Runner, DrawsDependOnSeedAndPosition) {
    Sampling flat{.temperature = 1e6F, .top_k = 0, .top_p = 1, .min_p = 0};
    const std::vector<Token> first = generate(Rig(), flat, true);
    EXPECT_GT(std::set(first.begin(), first.end()).size(), 15);
    flat.seed = 1;
    const std::vector<Token> second = generate(Rig(), flat, true);
    EXPECT_NE(first, second);
    EXPECT_FALSE(std::equal(first.begin() + 6, first.end(), second.begin() + 5)) << "one is the other, shifted";
}

TEST(Runner, ResultsFollowTheOrderOfTheChunksAndMatchSeparateSteps) {
    const std::vector<Token> longer = counting(9);
    const std::vector<Token> single{20};
    const std::vector<Token> shorter = counting(3, 30);
    const Sampling scored{.temperature = 0, .biases = {{5, 1000}}, .logprobs = true};
    const Sampling plain{.temperature = 0, .biases = {{1, -1000}, {7, 1000}}};
    std::vector chunks{chunk(1, 0, longer, &scored), chunk(2, 0, shorter, nullptr), chunk(0, 0, single, &plain)};
    chunks[0].recent = std::span(longer).first(2);  // leaves the lists off the biases' alignment

    const Rig rig;
    const std::vector<Drawn> drawn = rig.step(chunks);
    const std::vector<float> together = rig.runner->read_logits();
    ASSERT_EQ(drawn.size(), 2);
    EXPECT_EQ(drawn[0].token, 5);
    EXPECT_EQ(drawn[1].token, 7);
    EXPECT_FALSE(drawn[1].logprobs);

    std::vector<float> apart;
    for (const Chunk& alone : chunks) {
        std::ignore = rig.step({alone});
        std::ranges::copy(rig.runner->read_logits(), std::back_inserter(apart));
    }
    ASSERT_THAT(together, testing::Pointwise(testing::FloatNear(1e-5F), apart));
    double total = 0;
    for (uint32_t token = 0; token < kVocabulary; ++token) total += std::exp(together[token]);
    EXPECT_NEAR(drawn[0].logprobs.value().chosen.logprob, together[5] - std::log(total), 1e-4);
}

TEST(Runner, TheLastLayerFinishesOnlyTheRowsThatDrawAndChangesNoLogit) {
    const Sampling sampling;
    const std::vector<Token> tokens = counting(7);
    const auto logits_of = [&](const Rig& rig) {
        *rig.counts = {};
        std::ignore = rig.step({chunk(0, 0, tokens, nullptr)});
        std::ignore = rig.step({chunk(0, 7, tokens, &sampling), chunk(1, 0, counting(1), &sampling)});
        return rig.runner->read_logits();
    };
    const Rig whole;
    const Rig head_apart(1);  // its layers pass every row on
    EXPECT_EQ(logits_of(whole), logits_of(head_apart));
    EXPECT_THAT(whole.counts->product_rows, testing::ElementsAre(7, 7, 7, 7, 7, 8, 8, 8, 8, 8, 2, 2, 2, 2));
}

TEST(Runner, SteadyDecodingReplaysOneProgramWithOneSmallWriteAndNoWait) {
    const Rig rig;
    EXPECT_EQ(rig.counts->loads, 1 + (7 * kLayers)) << "tied embeddings are loaded once";
    std::ignore = rig.step({chunk(0, 0, counting(16), nullptr)});
    const Sampling sampling;
    const auto submit = [&](uint32_t position) {
        rig.runner->submit(std::vector{chunk(0, position, kPending, &sampling)});
    };
    *rig.counts = {};
    submit(16);
    for (uint32_t position = 17; position < 32; ++position) {
        submit(position);
        EXPECT_EQ(rig.counts->waits, position - 17);
        rig.runner->collect();
    }
    EXPECT_EQ(rig.counts->compiles, 1);
    EXPECT_EQ(rig.counts->writes, 16);
    EXPECT_LE(rig.counts->written_bytes, 16 * 160);
}

TEST(Stage, DropsTheLeastRecentlyUsedProgram) {
    auto executor = std::make_unique<QueuedExecutor>();
    const QueuedExecutor::Counts& counts = executor->counts;
    Stage stage(tiny_model(), std::move(executor), {.part = place(kLayers, {}).cpu}, kLimits, true);
    const auto use = [&](uint32_t context) { stage.program({.single = {1, 1, 1, context}}); };
    for (uint32_t context = 1; context <= Stage::kMaxPrograms; ++context) use(context);
    use(1);
    use(Stage::kMaxPrograms + 1);
    use(1);
    EXPECT_EQ(counts.compiles, Stage::kMaxPrograms + 1);
    use(2);
    EXPECT_EQ(counts.compiles, Stage::kMaxPrograms + 2);
}

TEST(Stage, KeepsFewProgramsForPromptsAndNeverAtTheCostOfDecoding) {
    auto executor = std::make_unique<QueuedExecutor>();
    const QueuedExecutor::Counts& counts = executor->counts;
    Stage stage(tiny_model(), std::move(executor), {.part = place(kLayers, {}).cpu}, kLimits, true);
    const auto compiles = [&](const models::StepShape& shape) {
        const uint32_t before = counts.compiles;
        stage.program(shape);
        return counts.compiles > before;
    };
    const auto prompt = [](uint32_t context) { return models::StepShape{.longer = {2, 1, 2, context}}; };
    const models::StepShape decoding{.single = {1, 1, 1, 1}};
    EXPECT_TRUE(compiles(decoding));
    for (uint32_t context = 2; context <= Stage::kMaxPromptPrograms + 2; ++context) stage.program(prompt(context));
    EXPECT_FALSE(compiles(decoding));
    EXPECT_FALSE(compiles(prompt(3)));
    EXPECT_TRUE(compiles(prompt(2)));
}

TEST(Runner, TakesTheLongestListsInEverySlot) {
    Sampling sampling{.temperature = 0, .biases = std::vector<LogitBias>(kMaxLogitBiases, {0, 0})};
    sampling.biases.back() = {11, 1000};
    const std::vector<Token> tokens = counting(8);
    const std::vector<Token> recent(kMaxPenaltyWindow, 1);
    const Rig rig;
    for (uint32_t position = 0; position < kLimits.context; position += 8) {
        std::vector<Chunk> chunks;
        for (uint32_t slot = 0; slot < 3; ++slot)
            chunks.emplace_back(chunk(slot, position, tokens, &sampling)).recent = recent;
        EXPECT_EQ(rig.step(chunks).at(2).token, 11);
    }
}

TEST(Runner, WarmsUpUnderAnyLimits) {
    for (const Runner::Limits& limits : {Runner::Limits{1, 1, 1, 1}, {3, 3, 1, 2}, {40, 2, 3, 17}, {33, 32, 1, 16}}) {
        const Sampling sampling;
        const Rig rig(-1, limits);
        EXPECT_GE(rig.step({{.tokens = counting(1), .pages = std::vector{0U}, .sampling = &sampling}}).at(0).token, 0);
    }
}

TEST(Runner, WarmsUpTheMostRowsThatCanBePickedForTheHead) {
    const auto picked_rows = [](uint32_t step_tokens) {
        const Rig rig(-1, {.step_tokens = step_tokens, .sequences = 8, .pages = 4, .context = 64});
        return rig.counts->most_picked_rows;
    };
    EXPECT_EQ(picked_rows(9), 8);
    EXPECT_EQ(picked_rows(8), 7);
}

TEST(Runner, SeveralRowsOfAChunkGiveTheLogitsThatEachWouldAtItsEnd) {
    const Sampling greedy{.temperature = 0};
    const std::vector<Token> tokens = counting(6);
    const auto logits = [](const Rig& rig, const std::vector<Chunk>& chunks) {
        const size_t draws = rig.step(chunks).size();
        std::vector<float> rows = rig.runner->read_logits();
        EXPECT_EQ(rows.size(), draws * kVocabulary);
        return rows;
    };
    for (const int32_t split : {-1, 1}) {
        for (const uint32_t length : {2, 6}) {  // with 2, every row of the step draws
            const Rig rig(split);
            std::vector<float> expected;
            for (const uint32_t end : {length - 1, length, 1U}) {
                const std::vector<float> row = logits(rig, {chunk(0, 0, std::span(tokens).first(end), &greedy)});
                expected.insert(expected.end(), row.begin(), row.end());
            }
            Chunk several = chunk(0, 0, std::span(tokens).first(length), &greedy);
            several.draws = 2;
            EXPECT_THAT(logits(rig, {several, chunk(2, 0, std::span(tokens).first(1), &greedy)}),
                        testing::Pointwise(testing::FloatNear(1e-5F), expected));
        }
    }
}

TEST(Runner, DrawsOnlyOnceTheMasksAreGiven) {
    const Sampling greedy{.temperature = 0};
    const std::vector<Token> tokens = counting(4);
    const auto only = [](const std::vector<uint32_t>& words) {
        return std::make_shared<const std::vector<uint32_t>>(words);
    };
    for (const int32_t split : {-1, 1}) {
        const Rig rig(split);
        std::vector chunks{chunk(0, 0, tokens, &greedy), chunk(1, 0, tokens, &greedy), chunk(2, 0, tokens, &greedy)};
        const Token free = rig.step(chunks).at(0).token;
        for (Chunk& each : chunks) each.masked = true;
        rig.runner->submit(chunks);
        EXPECT_THROW(rig.runner->collect(), Error);
        EXPECT_THROW(rig.runner->submit(chunks), Error);
        rig.runner->draw(std::vector<TokenMask>{only({1U << 9}), nullptr, only({0, 1U << 3, ~0U})});
        EXPECT_THAT(rig.runner->collect(),
                    testing::ElementsAre(testing::Field(&Drawn::token, 9), testing::Field(&Drawn::token, free),
                                         testing::Field(&Drawn::token, 35)));
    }
}

TEST(Runner, ScoresTargetsAndLeavesPendingTokensAlone) {
    const Sampling greedy{.temperature = 0};
    const std::vector<Token> tokens = counting(3, 10);
    const Rig rig;
    const auto continued = [&](bool after_scoring) {
        std::ignore = rig.step({chunk(1, 0, tokens, &greedy)});
        Chunk scored = chunk(0, 0, tokens, &greedy);
        scored.targets = std::span(tokens).last(2);
        const std::vector<Drawn> rows = after_scoring ? rig.step({scored}) : std::vector<Drawn>{};
        const std::vector<float> logits = rig.runner->read_logits();
        for (size_t row = 0; row + 1 < rows.size(); ++row) {
            const auto own = std::span(logits).subspan(row * kVocabulary, kVocabulary);
            double total = 0;
            for (const float logit : own) total += std::exp(logit);
            EXPECT_NEAR(rows[row].logprobs.value().chosen.logprob, own[tokens[row + 1]] - std::log(total), 1e-4);
        }
        EXPECT_EQ(rows.size(), after_scoring ? 3 : 0);
        std::ignore = rig.step({chunk(1, 3, kPending, &greedy)});
        return rig.runner->read_logits();
    };
    EXPECT_EQ(continued(true), continued(false));
}

TEST(Runner, AStateTimesTheOutputLayerIsTheRowsLogits) {
    const Sampling greedy{.temperature = 0};
    const std::vector<Token> tokens = counting(5);
    for (const int32_t split : {-1, 1, 2}) {
        const Rig rig(split);
        Chunk embedded = chunk(0, 0, tokens, nullptr);
        embedded.states = 2;
        const std::vector<Drawn> rows = rig.step({embedded, chunk(1, 0, std::span(tokens).first(4), &greedy)});
        ASSERT_EQ(rows.size(), 3);
        const auto* table = reinterpret_cast<const float*>(rig.model->weights.embeddings.data.data());
        std::vector<float> products(kVocabulary);
        for (size_t i = 0; i < kVocabulary * kWidth; ++i)
            products[i / kWidth] += table[i] * rows[0].state.at(i % kWidth);
        EXPECT_THAT(products, testing::Pointwise(testing::FloatNear(1e-4F), rig.runner->read_logits()));
    }
}

TEST(Runner, RefusesAStepThatWouldReachOutsideItsMemory) {
    const Rig rig;
    const auto refuses = [&](const Chunk& bad, const std::string& cause) {
        EXPECT_THAT([&] { rig.runner->submit({&bad, 1}); }, ThrowsMessage<Error>(HasSubstr(cause)));
    };
    const Sampling biased{.biases = {{kVocabulary, 1}}};
    refuses(chunk(0, 0, counting(1, kVocabulary), nullptr), "outside the vocabulary");
    refuses(chunk(0, 0, counting(2, kPendingToken), nullptr), "outside the vocabulary");
    refuses(chunk(0, 0, counting(1), &biased), "logit bias");
    refuses(chunk(0, 0, counting(25), nullptr), "too many tokens");
    refuses(chunk(0, 63, counting(2), nullptr), "past the context");
    refuses({.slot = 3, .tokens = counting(1), .pages = kPages[0]}, "slot");
    refuses({.tokens = counting(17), .pages = std::vector{0U}}, "too few pages");
    refuses({.tokens = counting(1), .pages = std::vector{12U}}, "outside the cache");
    const Sampling plain;
    refuses({.tokens = counting(2), .pages = kPages[0], .sampling = &plain, .draws = 3}, "more than rows");
    refuses({.tokens = counting(4), .pages = kPages[0], .sampling = &plain, .draws = 4}, "too many draws");
    refuses({.position = 1, .tokens = counting(1), .pages = kPages[0], .sampling = &plain, .predicts_from = 0},
            "nothing to predict");
    EXPECT_TRUE(rig.step({chunk(0, 0, counting(2), nullptr)}).empty());
}

TEST(Benchmark, RunsTheStepsThatItCounts) {
    constexpr uint64_t kLayerBytes = kLayers * 6 * kWidth * kWidth * sizeof(float);
    constexpr uint64_t kHeadBytes = kVocabulary * kWidth * sizeof(float);
    constexpr uint64_t kPositionBytes = kLayers * 2 * 8 * sizeof(uint16_t);
    const Rig rig;
    const auto check = [&](const BenchCase& bench_case, uint64_t weight_bytes, uint64_t positions) {
        const Measurement measurement = measure(*rig.runner, *rig.model, {}, bench_case, 2, true);
        EXPECT_EQ(measurement.seconds.size(), 2);
        EXPECT_EQ(measurement.bytes, weight_bytes + (positions * kPositionBytes));
        uint64_t read_by_kernels = 0;
        for (const ops::KernelTime& kernel : measurement.kernels) read_by_kernels += kernel.weight_bytes;
        EXPECT_EQ(read_by_kernels, weight_bytes);
    };
    // Steps of 24, 6 + 18 and 12 tokens, of which the first samples nothing, so it stops early in the second layer.
    constexpr uint64_t kTailBytes = 4 * kWidth * kWidth * sizeof(float);
    check({BenchCase::Work::kPrefill, 30, 0, 2}, (3 * kLayerBytes) - kTailBytes + (2 * kHeadBytes),
          (24 / 2) + 30 + 18 + 30);
    check({BenchCase::Work::kDecode, 2, 20, 3}, 2 * (kLayerBytes + kHeadBytes), 3 * (21 + 22));
}

TEST(Benchmark, ACaseSeesTheSameCacheWhateverCameBefore) {
    constexpr auto kDecode = BenchCase::Work::kDecode;
    const auto logits_after = [](const BenchCase& previous) {
        const Rig rig;
        measure(*rig.runner, *rig.model, {}, previous, 1, false);
        measure(*rig.runner, *rig.model, {}, {kDecode, 2, 20, 3}, 1, false, previous);
        return rig.runner->read_logits();
    };
    const std::vector<float> expected = logits_after({kDecode, 2, 5, 2});
    EXPECT_EQ(logits_after({kDecode, 2, 20, 2}), expected);
    EXPECT_EQ(logits_after({kDecode, 14, 20, 2}), expected);
}

}  // namespace
}  // namespace vkserve::runtime
