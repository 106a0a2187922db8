#include <gtest/gtest.h>

#include "tests/engine/schedule/rig.h"

namespace vkserve::schedule {
namespace {

Runner::Limits with_states(uint32_t sequences, uint32_t states, uint32_t pages = 256) {
    return {.step_tokens = 128, .sequences = sequences, .pages = pages, .context = 1024, .states = states};
}

/// 100 tokens that all have, and 50 of its own.
Request after_system_prompt(Token user, uint32_t max_tokens) {
    Request request = make_request(0, 100, max_tokens);
    request.prompt.insert(request.prompt.end(), 50, 500 + user);
    return request;
}

TEST(Snapshots, AreTakenBeforeAPromptsTailAndWhileGeneratingWithoutCuttingAChunk) {
    Rig rig(with_states(1, 4));
    rig.cached_for(make_request(0, 103, 30));
    EXPECT_EQ(rig.steps.at(0), Sizes{103});
    EXPECT_EQ(rig.snapshots, (Sizes{80, 112, 128}));
    EXPECT_EQ(rig.cached_for(make_request(0, 103, 1)), 80);
    EXPECT_EQ(rig.cached_for(make_request(0, 70, 1)), 0) << "there are pages, but no state";
}

TEST(Snapshots, AreNotTakenForARequestThatLeavesTheCacheAlone) {
    Rig rig(with_states(1, 4));
    Request request = make_request(0, 100, 40);
    request.use_cache = false;
    rig.add(request);
    request.use_cache = true;
    request.pooling = Pooling::kLast;
    rig.cached_for(request);
    EXPECT_EQ(rig.snapshots, Sizes{});
}

TEST(Snapshots, ServeEveryTurnOfConcurrentChats) {
    constexpr size_t kChats = 4;
    for (const size_t rewritten : {0, 8}) {
        SCOPED_TRACE(rewritten);
        Rig rig(with_states(kChats, 3 * kChats));
        for (Token chat = 0; chat < Token{kChats}; ++chat) rig.add(make_request(100 * chat, 50 + 7 * chat, 70 + chat));
        for (size_t answered = 0; rig.records.size() < 6 * kChats; ++answered) {
            while (rig.finish_order.size() == answered) rig.advance();
            const RequestId earlier = rig.finish_order[answered];
            const size_t prompt = rig.records[earlier].request.prompt.size();
            const RequestId id = rig.add(rig.next_turn(earlier, rewritten, 30));
            while (!rig.records[id].cached) rig.advance();
            EXPECT_GE(rig.records[id].cached, (prompt - 8) / kPageTokens * kPageTokens) << id;
        }
        rig.finish();
    }
}

TEST(Snapshots, LetTheNextTurnResumeNearTheEndOfTheAnswer) {
    Rig rig(with_states(1, 5));
    rig.cached_for(make_request(0, 50, 100));
    for (RequestId id = 0; id < 5; ++id) {
        const size_t computed = rig.records[id].request.prompt.size() + 99;
        EXPECT_EQ(rig.cached_for(rig.next_turn(id, 0, 30)), computed / kPageTokens * kPageTokens);
    }
}

TEST(Snapshots, ServeASharedSystemPromptFromItsThirdUse) {
    Rig rig(with_states(8, 11));
    for (Token user = 0; user < 40; ++user) rig.add(after_system_prompt(user, 40 + 3 * (user % 7)));
    rig.finish();
    for (RequestId id = 0; id < 40; ++id) EXPECT_EQ(rig.records[id].cached, id < 2 ? 0 : 96) << id;
}

TEST(Snapshots, StartTheChoicesOfARequestInOneStep) {
    Rig rig(with_states(4, 5));
    for (int choice = 0; choice < 4; ++choice) rig.add(make_request(0, 100, 1));
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{100}, {20, 20, 20}}));
}

TEST(Snapshots, AreNotAwaitedForAPrefixTooShortToGetOne) {
    Rig rig(with_states(4, 12));
    for (Token user = 0; user < 4; ++user) {
        Request request = make_request(0, 20, 1);
        request.prompt.insert(request.prompt.end(), 20, 500 + user);
        rig.add(request);
    }
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{40}, {40, 40, 40}}));
}

TEST(Snapshots, SpareAPreemptedSequenceItsRecomputation) {
    Rig rig(with_states(2, 6, 24));
    rig.add(make_request(0, 10, 190));
    rig.add(make_request(100, 10, 250));
    rig.finish();
    EXPECT_EQ(rig.scheduler.preemptions(), 1);
    EXPECT_LE(rig.computed_tokens, 199 + 259 + 2 * kPageTokens);
}

TEST(Snapshots, GoWithNonFiniteLogits) {
    Rig rig(with_states(1, 4));
    rig.add(make_request(0, 100, 50));
    while (rig.collected < 20) rig.advance();
    rig.runner.spoil_cache();
    rig.drain();
    EXPECT_EQ(rig.records[0].finish, Finish::kError);
    rig.records.clear();
    EXPECT_EQ(rig.cached_for(make_request(0, 100, 50)), 0);
}

TEST(RecurrentStates, SurviveALateMaskAtEveryPosition) {
    for (const uint32_t states : {2, 3, 5}) {
        SCOPED_TRACE(states);
        Rig rig(with_states(1, states));
        rig.is_late = [&rig](RequestId id) {
            const Rig::Record& record = rig.records[id];
            return !record.postponed && rig.postponements == (40 * id) + record.tokens.size();
        };
        rig.cached_for(constrained(0, 40, 40));
        EXPECT_EQ(rig.cached_for(constrained(0, 33, 40)), states == 2 ? 0 : 32);
        EXPECT_EQ(rig.postponements, 80);
    }
}

TEST(RecurrentStates, CostAMaskedPromptOneStepAndHoldUpNoOther) {
    Rig rig(with_states(2, 4));
    rig.add(constrained(0, 10, 2));
    rig.add(make_request(100, 10, 2));
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{9, 10}, {1, 1}, {1}}));
}

}  // namespace
}  // namespace vkserve::schedule
