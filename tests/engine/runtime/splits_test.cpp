// Several executors must give what one does.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "engine/base/error.h"
#include "engine/runtime/row_split.h"
#include "engine/runtime/streaming.h"
#include "tests/engine/runtime/rig.h"

namespace vkserve::runtime {
namespace {

constexpr Pipelining kSmallPieces{.most_pieces = 4, .least_rows = 3};

/// All the numbers that two steps in flight give, with every kind of chunk in them.
std::vector<float> outcome_of(const Rig& rig) {
    const Sampling sampling{.seed = 5, .logprobs = true};
    const std::vector<Token> tokens = counting(12);
    std::vector<Token> ends_pending = counting(7, 20);
    ends_pending.back() = kPendingToken;

    std::vector first{chunk(0, 0, tokens, nullptr), chunk(1, 0, std::span(tokens).first(5), &sampling),
                      chunk(2, 0, std::span(tokens).first(6), nullptr)};
    first[1].targets = std::span(tokens).last(2);
    first[2].states = 2;
    std::vector second{chunk(1, 5, ends_pending, &sampling), chunk(0, 12, tokens, &sampling)};
    second[1].masked = true;
    rig.runner->submit(first);
    rig.runner->submit(second);
    std::vector<Drawn> rows = rig.runner->collect();
    rig.runner->draw(std::vector<TokenMask>{std::make_shared<const std::vector<uint32_t>>(1, 0xf0)});
    std::ranges::move(rig.runner->collect(), std::back_inserter(rows));

    std::vector<float> numbers = rig.runner->read_logits();
    for (const Drawn& row : rows) {
        numbers.insert(numbers.end(), {static_cast<float>(row.token), row.logprobs ? row.logprobs->chosen.logprob : 0});
        numbers.insert(numbers.end(), row.state.begin(), row.state.end());
    }
    for (const Token token : generate(rig, sampling, true)) numbers.push_back(static_cast<float>(token));
    return numbers;
}

auto is_the_usual_outcome() { return testing::Pointwise(testing::FloatNear(1e-4F), outcome_of(Rig())); }

TEST(Pipeline, AnySplitAndAnyMicroBatchesGiveTheSameResults) {
    for (const std::vector<uint32_t>& counts : {std::vector{1U}, {2}, {1, 1}, {2, 1}, {1, 1, 1}}) {
        for (const uint32_t pieces : {1, 2, 3, 6}) {
            EXPECT_THAT(outcome_of(Rig(counts, {pieces, 3})), is_the_usual_outcome()) << pieces;
        }
    }
}

TEST(Pipeline, OneStageWorksOnTheNextMicroBatchWhileTheOtherIsBusy) {
    const Rig rig({2}, kSmallPieces);
    std::promise<void> second_has_begun;
    std::promise<void> first_has_gone_on;
    const auto arrives = [](std::promise<void>& event) {
        return event.get_future().wait_for(std::chrono::minutes(1)) == std::future_status::ready;
    };
    std::atomic<int> meetings = 0;
    rig.executors[0]->before_running = [&, runs = 0]() mutable {
        if (++runs != 2) return;
        first_has_gone_on.set_value();
        meetings += arrives(second_has_begun) ? 1 : 0;
    };
    rig.executors[1]->before_running = [&, runs = 0]() mutable {
        if (++runs != 1) return;
        second_has_begun.set_value();
        meetings += arrives(first_has_gone_on) ? 1 : 0;
    };
    std::ignore = rig.step({chunk(0, 0, counting(24), nullptr)});
    EXPECT_EQ(meetings, 2);
}

TEST(Pipeline, AFailureInAnyMicroBatchOfAnyStageReachesTheCaller) {
    for (size_t stage = 0; stage < 2; ++stage) {
        const Rig rig({2}, kSmallPieces);
        rig.executors[stage]->before_running = [runs = 0]() mutable {
            if (++runs == 2) fail("the device is gone");
        };
        const Sampling sampling;
        rig.runner->submit(std::vector{chunk(0, 0, counting(24), &sampling)});
        rig.runner->submit(std::vector{chunk(0, 24, kPending, &sampling)});
        EXPECT_THAT([&] { rig.runner->collect(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("is gone")));
    }
}

Rig split_by_rows(const std::vector<float>& proportions) {
    std::vector<RowDuty> duties;
    for (const RowShare& share : deal_rows(proportions)) duties.push_back({share, {4096, 4096}});
    return {duties.size(), [&](Relay::Members members) { return make_row_split(std::move(members), duties); }};
}

TEST(RowSplit, AnyProportionsGiveTheSameResults) {
    for (const std::vector<float>& proportions : {std::vector{1.F, 1.F}, {0, 1}, {1, 9}, {1, 1, 1}}) {
        EXPECT_THAT(outcome_of(split_by_rows(proportions)), is_the_usual_outcome());
    }
}

TEST(RowSplit, EachMemberHoldsItsOwnRowsAndTheHomeTheTable) {
    const Rig rig = split_by_rows({0, 1});
    EXPECT_EQ(rig.executors[0]->counts.loaded_rows, kVocabulary);
    EXPECT_EQ(rig.executors[1]->counts.loaded_rows, kLayers * ((5 * kWidth) + 16));
}

TEST(Streaming, TakesOnlyTheLongProductsAndGivesTheSameResults) {
    const Rig rig(2, [](Relay::Members members) { return make_streaming(std::move(members), 2048, 10); });
    for (QueuedExecutor* executor : rig.executors) executor->counts = {};
    EXPECT_THAT(outcome_of(rig), is_the_usual_outcome());
    using testing::Each;
    using testing::IsEmpty;
    EXPECT_THAT(rig.executors[0]->counts.product_rows, testing::AllOf(Not(IsEmpty()), Each(testing::Lt(10))));
    EXPECT_THAT(rig.executors[1]->counts.product_rows, testing::AllOf(Not(IsEmpty()), Each(testing::Ge(10))));
}

}  // namespace
}  // namespace vkserve::runtime
