#include "engine/schedule/scheduler.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <random>

#include "tests/engine/schedule/fake_runner.h"

namespace vkserve::schedule {
namespace {

using fake::make_request;
using Sizes = std::vector<size_t>;

constexpr Runner::Limits kRoomy{.step_tokens = 32, .sequences = 4, .pages = 64, .context = 512};

/// Drives a scheduler as the engine does, with an audit after every move.
struct Rig {
    struct Record {
        Request request;
        std::vector<Token> tokens;
        std::vector<float> figures;  // of its prompt's rows
        bool postponed = false;
        std::optional<uint32_t> cached;
        std::optional<Finish> finish;
        size_t latest_step = 0;  // that drew for it
    };

    explicit Rig(Runner::Limits limits) : runner(limits), scheduler(limits) {}

    RequestId add(const Request& request) {
        scheduler.add(records.size(), request);
        records.push_back({.request = request});
        return records.size() - 1;
    }

    /// Submits or collects one step. False if there is nothing to do.
    bool advance() {
        for (RequestId id = 0; id < records.size(); ++id) {
            if (records[id].postponed && !is_late(id)) records[id].postponed = !scheduler.resume(id);
        }
        const std::span<const Chunk> step = scheduler.plan();
        const bool busy =
            !step.empty() || scheduler.steps_in_flight() > 0 || std::ranges::any_of(records, &Record::postponed);
        if (!step.empty()) {
            steps.emplace_back();
            for (const Chunk& chunk : step) {
                steps.back().push_back(chunk.tokens.size());
                computed_tokens += chunk.tokens.size();
            }
            runner.submit(step);
        } else if (scheduler.steps_in_flight() == 1 && !scheduler.awaited_masks().empty()) {
            give_masks();
        } else if (scheduler.steps_in_flight() > 0) {
            scheduler.apply(runner.collect());
            ++collected;
        }
        for (const Update& update : scheduler.take_updates()) note(update);
        scheduler.audit();
        return busy;
    }

    void give_masks() {
        std::vector<TokenMask> masks;
        for (const RequestId id : scheduler.awaited_masks()) {
            Record& record = records[id];
            record.postponed = !record.finish && is_late(id);
            if (record.postponed) scheduler.postpone(id);
            postponements += record.postponed;
            masks.push_back(record.postponed ? nullptr
                                             : fake::mask_after(record.tokens.empty() ? 0 : record.tokens.back()));
        }
        scheduler.note_masks_given();
        runner.draw(masks);
    }

    void note(const Update& update) {
        Record& record = records.at(update.id);
        EXPECT_FALSE(record.finish) << "news after the finish";
        if (update.started_at) {
            EXPECT_FALSE(record.cached) << "started twice";
            record.cached = update.started_at;
        }
        for (const Drawn& row : update.prompt_rows) {
            record.figures.push_back(row.logprobs ? row.logprobs->chosen.logprob : row.state.at(0));
        }
        if (update.drawn) {
            EXPECT_EQ(update.drawn->logprobs.has_value(), record.request.sampling.logprobs);
            stalls += !record.tokens.empty() && record.latest_step + 1 != collected;
            record.latest_step = collected;
            record.tokens.push_back(update.drawn->token);
        }
        record.finish = update.finish;
        if (update.finish) finish_order.push_back(update.id);
    }

    void drain() {
        for (int moves = 0; advance(); ++moves) ASSERT_LT(moves, 100'000) << "livelock";
    }

    /// Runs to the end. Every request must have got what it would get alone, or a prefix of that if cancelled.
    void finish() {
        drain();
        for (const Record& record : records) {
            fake::Outcome expected = fake::expected_outcome(record.request, scheduler.limits().context);
            if (record.finish == Finish::kCancelled) {
                expected.tokens.resize(std::min(expected.tokens.size(), record.tokens.size()));
            } else {
                EXPECT_EQ(record.finish, expected.finish);
            }
            EXPECT_EQ(record.tokens, expected.tokens);
            std::vector<float> figures = fake::expected_figures(record.request);
            if (record.finish == Finish::kCancelled || record.finish == Finish::kError) {
                figures.resize(std::min(figures.size(), record.figures.size()));
            }
            EXPECT_EQ(record.figures, figures);
        }
    }

    /// Runs one more request to its end, and says how many of its tokens came from the prefix cache.
    uint32_t cached_for(const Request& request) {
        const RequestId id = add(request);
        finish();
        return records[id].cached.value();
    }

    fake::FakeRunner runner;
    Scheduler scheduler;
    std::vector<Record> records;  // by id
    std::vector<RequestId> finish_order;
    std::vector<Sizes> steps;                                                  // the tokens in each chunk
    std::function<bool(RequestId)> is_late = [](RequestId) { return false; };  // a request's mask, now
    size_t postponements = 0;
    size_t computed_tokens = 0;
    size_t collected = 0;  // steps
    size_t stalls = 0;     // tokens that did not come in the step after their predecessor's
};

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

Request constrained(Token first, size_t prompt_tokens, uint32_t max_tokens) {
    Request request = make_request(first, prompt_tokens, max_tokens);
    request.constraint = std::make_shared<fake::Sevens>();
    return request;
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

/// Random requests, many of which share a prefix with an earlier prompt or its answer.
class Traffic {
public:
    explicit Traffic(uint32_t seed) : random_(seed) {}

    uint32_t between(size_t low, size_t high) { return static_cast<uint32_t>(low + random_() % (high - low + 1)); }
    bool one_in(uint32_t count) { return between(1, count) == 1; }

    Runner::Limits limits() {
        const uint32_t sequences = between(1, 8);
        return {.step_tokens = sequences + (one_in(8) ? 0 : between(1, 48)),
                .sequences = sequences,
                .pages = between(1, 28),
                .context = between(2, 400)};
    }

    Request request(const Rig& rig) {
        const uint32_t context = rig.scheduler.limits().context;
        Request request{.max_tokens = one_in(2) ? UINT32_MAX : between(1, 40), .use_cache = !one_in(6)};
        if (!rig.records.empty() && !one_in(3)) {
            const Rig::Record& earlier = rig.records[between(0, rig.records.size() - 1)];
            request.prompt = earlier.request.prompt;
            request.prompt.insert(request.prompt.end(), earlier.tokens.begin(), earlier.tokens.end());
            request.prompt.resize(between(0, request.prompt.size()));
        }
        const size_t length = std::clamp<size_t>(request.prompt.size() + between(0, 50), 1, context - 1);
        while (request.prompt.size() < length) request.prompt.push_back(one_in(20));
        request.prompt.resize(length);
        if (one_in(25)) request.prompt[between(0, length - 1)] = fake::kPoisonToken;
        if (one_in(3)) request.stop_tokens = make_request(static_cast<Token>(between(0, 900)), 50, 1).prompt;
        request.sampling = {.repeat_penalty = one_in(2) ? 1.0F : 1.1F,
                            .penalty_window = between(0, 40),
                            .seed = between(0, 1),
                            .logprobs = one_in(4)};
        request.cache_scope = one_in(8);
        if (one_in(10)) {
            request.pooling = static_cast<Pooling>(between(0, 3));
        } else {
            request.scores_prompt = one_in(6);
            if (one_in(3)) request.constraint = std::make_shared<fake::Sevens>();
            if (!request.constraint && !request.sampling.logprobs && one_in(3)) request.chooser = fake::choose_another;
        }
        return request;
    }

private:
    std::mt19937 random_;
};

TEST(Scheduler, GivesEveryRequestItsOwnTokensUnderRandomTraffic) {
    uint64_t preemptions = 0;
    uint64_t cache_hits = 0;
    uint64_t postponements = 0;
    std::map<Finish, uint64_t> finishes;
    for (uint32_t seed = 0; seed < 240 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Traffic traffic(seed);
        Rig rig(traffic.limits());
        rig.is_late = [&traffic](RequestId) { return traffic.one_in(4); };
        while (rig.records.size() < 16) {
            rig.add(traffic.request(rig));
            for (uint32_t moves = traffic.one_in(2) ? 0 : traffic.between(1, 60); moves > 0; --moves) rig.advance();
            if (traffic.one_in(4)) rig.scheduler.cancel(traffic.between(0, rig.records.size() - 1));
        }
        rig.finish();

        postponements += rig.postponements;
        preemptions += rig.scheduler.preemptions();
        for (const Rig::Record& record : rig.records) {
            cache_hits += record.cached > 0U;
            ++finishes[record.finish.value()];
        }
    }
    // The traffic has to reach what it is meant to test.
    EXPECT_GT(preemptions, 100);
    EXPECT_GT(cache_hits, 100);
    EXPECT_GT(postponements, 100);
    for (const Finish finish : {Finish::kStopToken, Finish::kLength, Finish::kCancelled, Finish::kError}) {
        EXPECT_GT(finishes[finish], 100);
    }
}

}  // namespace
}  // namespace vkserve::schedule
