#include "engine/schedule/scheduler.h"

#include <gtest/gtest.h>

#include "tests/engine/schedule/rig.h"

namespace vkserve::schedule {
namespace {

constexpr Runner::Limits kRoomy{.step_tokens = 32, .sequences = 4, .pages = 64, .context = 512};

TEST(Scheduler, ChunksAPromptAndLaunchesNothingPastMaxTokens) {
    Rig rig(kRoomy);
    rig.add(make_request(0, 70, 3));
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{32}, {32}, {6}, {1}, {1}}));
}

TEST(Scheduler, EndsAtTheContextThatThePagesHold) {
    Rig rig({.step_tokens = 64, .sequences = 2, .pages = 2, .context = 512});
    rig.add(make_request(0, 29, UINT32_MAX));
    rig.finish();
    EXPECT_EQ(rig.records[0].tokens.size(), 3);
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{29}, {1}, {1}}));
}

TEST(Scheduler, RefusesImpossibleLimits) {
    EXPECT_THROW(Scheduler({.step_tokens = 8, .sequences = 0, .pages = 4, .context = 64}), Error);
    EXPECT_THROW(Scheduler({.step_tokens = 8, .sequences = 9, .pages = 4, .context = 64}), Error);
    EXPECT_THROW(Scheduler({.step_tokens = 8, .sequences = 1, .pages = 0, .context = 64}), Error);
    EXPECT_THROW(Scheduler({.step_tokens = 8, .sequences = 2, .pages = 4, .context = 64, .states = 2}), Error);
    EXPECT_THROW(
        Scheduler({.step_tokens = 16, .sequences = 1, .pages = 9, .context = 64, .window = 32, .window_pages = 4}),
        Error);
}

TEST(Scheduler, SubmitsTheNextStepBeforeATokenIsRead) {
    Rig rig(kRoomy);
    rig.add(make_request(0, 5, 20));
    rig.advance();
    for (int token = 1; token < 20; ++token) {
        rig.advance();
        ASSERT_EQ(rig.runner.steps_in_flight(), 2);
        rig.advance();
    }
    rig.finish();
}

TEST(Scheduler, DropsAndNeverPublishesTheStepAfterAStopToken) {
    Rig rig(kRoomy);
    Request request = make_request(0, 13, 100);
    const std::vector<Token> output = fake::expected_outcome(request, kRoomy.context).tokens;
    request.stop_tokens = {output[2]};
    rig.add(request);
    rig.finish();
    EXPECT_EQ(rig.records[0].finish, Finish::kStopToken);
    EXPECT_EQ(rig.computed_tokens, kPageTokens);

    request.prompt.insert(request.prompt.end(), output.begin(), output.begin() + 5);
    EXPECT_EQ(rig.cached_for(request), 0);
}

TEST(Scheduler, KeepsDecodingThroughALongPrompt) {
    Rig rig(kRoomy);
    rig.add(make_request(0, 2, 6));
    rig.add(make_request(100, 2, 6));
    rig.add(make_request(200, 100, 1));
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{2, 2, 28}, {1, 1, 30}, {1, 1, 30}, {1, 1, 12}, {1, 1}, {1, 1}}));
}

constexpr Runner::Limits kLarge{.step_tokens = 2048, .sequences = 1024, .pages = 2048, .context = 8192};

Request uncached(size_t prompt_tokens, uint32_t max_tokens) {
    Request request{.prompt = std::vector<Token>(prompt_tokens), .max_tokens = max_tokens};
    request.use_cache = false;
    return request;
}

TEST(Pacing, BoundsAStepOnlyWhileAStreamWaitsForIt) {
    Rig rig(kLarge);
    rig.add(uncached(2100, 3));
    rig.add(uncached(6000, 1));
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{2048}, {52, 1996}, {1, 767}, {1, 767}, {2048}, {422}}));
}

TEST(Pacing, NeverRaisesTheRunnersLimit) {
    Rig rig({.step_tokens = 500, .sequences = 2, .pages = 128, .context = 2048});
    rig.add(uncached(10, 4));
    rig.add(uncached(1000, 1));
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{10, 490}, {1, 499}, {1, 11}, {1}}));
}

TEST(Pacing, LeavesPromptsAShareBesideVeryManyStreams) {
    constexpr size_t kStreams = 800;
    Rig rig(kLarge);
    for (size_t i = 0; i < kStreams; ++i) rig.add(uncached(1, 2));
    rig.add(uncached(2000, 1));
    rig.finish();
    ASSERT_EQ(rig.steps.at(1).size(), kStreams + 1);
    EXPECT_EQ(rig.steps[1].back(), 1280 - kStreams);
}

TEST(Pacing, GivesEveryStreamATokenInEveryStepOfAClosedLoop) {
    constexpr size_t kClients = 8;
    constexpr size_t kRequests = 20;
    constexpr uint32_t kAnswer = 12;
    Rig rig(kLarge);
    do {
        while (rig.records.size() < std::min(kRequests, rig.finish_order.size() + kClients)) {
            rig.add(uncached(523, kAnswer));
        }
    } while (rig.advance());
    rig.finish();
    EXPECT_EQ(rig.finish_order.size(), kRequests);
    EXPECT_EQ(rig.stalls, 0);
    for (const Sizes& step : std::span(rig.steps).subspan(1)) {
        EXPECT_LE(std::accumulate(step.begin(), step.end(), size_t{0}), Scheduler::kPacedStepTokens);
    }
}

TEST(Scheduler, ServesInOrderOfArrival) {
    Rig rig({.step_tokens = 32, .sequences = 4, .pages = 8, .context = 128});
    rig.add(make_request(0, 10, 20));
    rig.add(make_request(100, 120, 2));
    rig.add(make_request(300, 3, 2));  // would fit beside the first
    rig.finish();
    EXPECT_EQ(rig.finish_order, (std::vector<RequestId>{0, 1, 2}));
}

TEST(Scheduler, StartsNothingThatItWouldSoonPreempt) {
    Rig rig({.step_tokens = 32, .sequences = 4, .pages = 8, .context = 128});
    rig.add(make_request(0, 10, 60));
    rig.add(make_request(100, 10, 60));
    rig.finish();
    EXPECT_EQ(rig.scheduler.preemptions(), 0);
}

TEST(Scheduler, PreemptsTheNewestAndOnlyOnce) {
    Rig rig({.step_tokens = 32, .sequences = 4, .pages = 16, .context = 256});
    rig.add(make_request(0, 10, 240));
    rig.add(make_request(100, 10, 240));
    rig.finish();
    EXPECT_EQ(rig.finish_order, (std::vector<RequestId>{0, 1}));
    EXPECT_EQ(rig.scheduler.preemptions(), 1);
}

TEST(Scheduler, DoesNotThrashWhenOvercommittedEightfold) {
    Rig rig({.step_tokens = 64, .sequences = 32, .pages = 80, .context = 320});
    for (Token first = 0; first < 32; ++first) rig.add(make_request(first, 20, 300));
    rig.finish();
    EXPECT_GT(rig.scheduler.preemptions(), 0);
    EXPECT_LT(rig.computed_tokens, 2 * 32 * 320);
}

TEST(Scheduler, CancelsQueuedAndRunningRequests) {
    Rig rig({.step_tokens = 32, .sequences = 1, .pages = 64, .context = 512});
    for (const Token first : {0, 200, 400}) rig.add(make_request(first, 150, 2));
    rig.advance();
    rig.advance();
    rig.scheduler.cancel(0);
    rig.scheduler.cancel(0);
    rig.scheduler.cancel(1);
    rig.finish();
    EXPECT_EQ(rig.records[0].finish, Finish::kCancelled);
    EXPECT_EQ(rig.records[1].finish, Finish::kCancelled);
    EXPECT_EQ(rig.computed_tokens, 2 * 32 + 151);
}

TEST(Scheduler, NonFiniteLogitsLeaveNothingInTheCache) {
    Rig rig(kRoomy);
    rig.add(make_request(0, 100, 5));
    while (rig.steps.size() < 4) rig.advance();
    rig.runner.spoil_cache();
    rig.drain();
    EXPECT_EQ(rig.records[0].finish, Finish::kError);

    rig.records.clear();
    EXPECT_EQ(rig.cached_for(make_request(0, 100, 5)), 0);
}

TEST(Masks, CostNoStepWhenTheyAreOnTime) {
    Rig rig(kRoomy);
    rig.add(constrained(0, 5, 4));
    rig.add(make_request(100, 5, 4));
    rig.advance();
    rig.advance();
    rig.advance();
    EXPECT_EQ(rig.runner.steps_in_flight(), 2) << "the next step runs while the mask is sought";
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{5, 5}, {1, 1}, {1, 1}, {1, 1}}));
}

TEST(Masks, OneThatIsLateHoldsUpOnlyItsOwnSequence) {
    Rig rig(kRoomy);
    const RequestId slow = rig.add(constrained(0, 16, 3));
    const RequestId other = rig.add(make_request(100, 5, 20));
    rig.is_late = [&](RequestId) { return !rig.records[other].finish; };
    rig.finish();
    EXPECT_EQ(rig.finish_order, (std::vector{other, slow}));
    EXPECT_EQ(rig.stalls, 0);
    EXPECT_EQ(rig.computed_tokens, (16 + 1 + 2) + (5 + 19));
}

TEST(Masks, MoreMayArriveAtOnceThanAPacedStepHolds) {
    Rig rig({.step_tokens = 1024, .sequences = 800, .pages = 1024, .context = 64});
    rig.is_late = [](RequestId) { return true; };
    rig.add(make_request(0, 1, 40));
    for (Token first = 1; first < 800; ++first) rig.add(constrained(first, 1, 1));
    while (rig.collected < 3) rig.advance();
    rig.is_late = [](RequestId) { return false; };
    rig.finish();
}

TEST(Scheduler, ScoresAsManyRowsAsTheStreamsLeave) {
    Rig rig(kRoomy);
    rig.add(make_request(100, 2, 3));
    Request scored = make_request(0, 14, 1);
    scored.scores_prompt = true;
    rig.add(scored);
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{2, 3}, {1, 3}, {1, 3}, {4}, {1}}));
    EXPECT_EQ(rig.records[1].figures.size(), 13);
}

TEST(Scheduler, EmbedsAPromptThatFillsTheContext) {
    Rig rig({.step_tokens = 20, .sequences = 2, .pages = 2, .context = 32});
    Request request = make_request(0, 32, 1);
    request.pooling = Pooling::kMean;
    rig.add(request);
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{20}, {12}}));
    EXPECT_EQ(rig.records[0].figures.size(), 32);
}

TEST(Encoder, WaitsForAStepThatHoldsTheWholePrompt) {
    Rig rig({.step_tokens = 64, .sequences = 8, .pages = 64, .context = 64, .encodes = true});
    for (const size_t length : {40, 20, 10, 64, 3}) {
        Request request = make_request(0, length, 1);
        request.pooling = Pooling::kFirst;
        request.second_text = 2;
        rig.add(request);
    }
    rig.finish();
    EXPECT_EQ(rig.steps, (std::vector<Sizes>{{40, 20}, {10}, {64}, {3}}));
    EXPECT_EQ(rig.scheduler.cached_pages(), 0);
}

TEST(PrefixCache, IsSharedOnlyWithinAScope) {
    Rig rig(kRoomy);
    Request request = make_request(0, 40, 1);
    for (const uint64_t scope : {1, 0, 2}) {
        request.cache_scope = scope;
        EXPECT_EQ(rig.cached_for(request), 0);
        EXPECT_EQ(rig.cached_for(request), 32);
    }
}

TEST(PrefixCache, ReusesFullPagesButComputesTheLastToken) {
    Rig rig(kRoomy);
    EXPECT_EQ(rig.cached_for(make_request(0, 70, 1)), 0);
    EXPECT_EQ(rig.cached_for(make_request(0, 65, 1)), 64);
    EXPECT_EQ(rig.cached_for(make_request(0, 64, 1)), 48);
    EXPECT_EQ(rig.cached_for(make_request(16, 54, 1)), 0) << "the same tokens at other positions";
    EXPECT_EQ(rig.computed_tokens, 70 + 1 + 16 + 54);
}

TEST(PrefixCache, HoldsTheAnswerForTheNextTurn) {
    Rig rig(kRoomy);
    Request request = make_request(0, 10, 40);
    rig.cached_for(request);
    request.prompt.insert(request.prompt.end(), rig.records[0].tokens.begin(), rig.records[0].tokens.end());
    EXPECT_EQ(rig.cached_for(request), 48);
}

TEST(PrefixCache, IsNeitherReadNorWrittenByARequestThatOptsOut) {
    Rig rig(kRoomy);
    Request uncached = make_request(0, 40, 1);
    uncached.use_cache = false;
    rig.cached_for(uncached);
    EXPECT_EQ(rig.cached_for(make_request(0, 40, 1)), 0);
    EXPECT_EQ(rig.cached_for(uncached), 0);
}

TEST(PrefixCache, EvictsTheTailOfTheLeastRecentlyUsed) {
    Rig rig({.step_tokens = 32, .sequences = 1, .pages = 9, .context = 128});
    const Request first = make_request(0, 65, 1);
    const Request second = make_request(100, 65, 1);
    for (const Request& request : {first, second, first, make_request(200, 33, 1)}) rig.cached_for(request);
    EXPECT_EQ(rig.cached_for(first), 64);
    EXPECT_EQ(rig.cached_for(second), 32);
}

TEST(PrefixCache, ServesRequestsThatArriveTogether) {
    Rig rig(kRoomy);
    for (const size_t length : {100, 101, 102}) rig.add(make_request(0, length, 2));
    const RequestId unrelated = rig.add(make_request(500, 5, 2));
    rig.finish();
    EXPECT_EQ(rig.records[1].cached, 96);
    EXPECT_EQ(rig.records[2].cached, 96);
    EXPECT_EQ(rig.finish_order[1], unrelated);
}

/// Fills a pool's pages with the tokens, as a sequence would.
std::vector<uint32_t> fill(PagePool& pool, std::span<const Token> tokens) {
    std::vector<uint32_t> pages;
    for (Prefix prefix; !tokens.empty(); tokens = tokens.subspan(kPageTokens)) {
        pages.push_back(pool.allocate());
        prefix = pool.publish(pages.back(), prefix, tokens.first<kPageTokens>());
    }
    return pages;
}

TEST(PagePool, ConfirmsAHashByTokensAndParent) {
    PagePool pool(8, [](uint64_t, PageTokens tokens) { return static_cast<uint64_t>(tokens[0]); });
    const std::vector<Token> tokens = make_request(0, 32, 1).prompt;
    fill(pool, tokens);
    EXPECT_EQ(pool.find(tokens).pages.size(), 2);
    EXPECT_EQ(pool.find(std::span(tokens).last(16)).pages.size(), 0);

    std::vector<Token> colliding = tokens;
    colliding[5] = 999;
    EXPECT_EQ(pool.find(colliding).pages.size(), 0);
    fill(pool, std::span(colliding).first(16));
    EXPECT_EQ(pool.find(colliding).pages.size(), 1) << "the second page was computed after other tokens";
}

TEST(PagePool, KeepsAChainWhenItsHeadIsComputedAgain) {
    PagePool pool(3);
    const std::vector<Token> tokens = make_request(0, 32, 1).prompt;
    pool.release(fill(pool, tokens));
    pool.release(fill(pool, std::span(tokens).first(16)));
    EXPECT_EQ(pool.find(tokens).pages, (std::vector<uint32_t>{2, 1}));
    EXPECT_EQ(pool.allocate(), 0);
}

TEST(PagePool, AuditNoticesALeakAndAnUncountedHolder) {
    PagePool pool(2);
    const uint32_t page = pool.allocate();
    pool.audit(std::vector{page});
    EXPECT_THROW(pool.audit({}), Error);
    EXPECT_THROW(pool.audit(std::vector{page, page}), Error);
}

}  // namespace
}  // namespace vkserve::schedule
