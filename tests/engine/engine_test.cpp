#include "engine/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <semaphore>
#include <thread>

#include "tests/engine/schedule/fake_runner.h"

namespace vkserve {
namespace {

using namespace std::chrono_literals;
using fake::make_request;

constexpr Runner::Limits kLimits{.step_tokens = 32, .sequences = 2, .pages = 16, .context = 256};
constexpr int kEveryStep = 1'000'000;

/// A test's hold on the device.
struct Device {
    std::counting_semaphore<> steps_allowed{0};
    std::atomic<bool> lost = false;
    size_t steps_abandoned = 0;
};

class GatedRunner : public fake::FakeRunner {
public:
    explicit GatedRunner(Device& device) : FakeRunner(kLimits), device_(device) {}
    ~GatedRunner() override { device_.steps_abandoned = steps_in_flight(); }

    std::vector<Drawn> collect() override {
        device_.steps_allowed.acquire();
        if (device_.lost) fail("the device was lost");
        return FakeRunner::collect();
    }

private:
    Device& device_;
};

/// Waits for the finish, and joins the batches.
Events read_all(Generation& generation) {
    std::vector<GeneratedToken> tokens;
    for (;;) {
        Events events = generation.wait(60s);
        if (events.tokens.empty() && !events.finish) fail("the engine hangs");
        tokens.insert(tokens.end(), events.tokens.begin(), events.tokens.end());
        if (events.finish)
            return {.tokens = tokens, .finish = events.finish, .error = events.error, .usage = events.usage};
    }
}

std::vector<Token> ids(const Events& events) {
    std::vector<Token> tokens(events.tokens.size());
    std::ranges::transform(events.tokens, tokens.begin(), &GeneratedToken::token);
    return tokens;
}

std::vector<Token> expected_ids(const Request& request) {
    return fake::expected_outcome(request, kLimits.context).tokens;
}

class EngineTest : public testing::Test {
protected:
    ~EngineTest() override { allow(kEveryStep); }

    void allow(int steps) { device.steps_allowed.release(steps); }
    Generation start(const Request& request) { return engine->submit(request).value(); }

    Events complete(const Request& request) {
        Generation generation = start(request);
        return read_all(generation);
    }

    Device device;
    std::optional<Engine> engine{std::in_place, std::make_unique<GatedRunner>(device), Engine::Options{2}};
};

TEST_F(EngineTest, DeliversTokensLogprobsAndUsage) {
    allow(kEveryStep);
    Request request = make_request(0, 40, 10);
    request.sampling.logprobs = true;
    complete(request);
    const Events events = complete(request);
    EXPECT_EQ(ids(events), expected_ids(request));
    EXPECT_EQ(events.finish, Finish::kLength);
    for (const GeneratedToken& token : events.tokens) EXPECT_EQ(token.logprobs.value().chosen.token, token.token);
    EXPECT_EQ(events.usage.prompt_tokens, 40);
    EXPECT_EQ(events.usage.cached_tokens, 32);
    EXPECT_EQ(events.usage.generated_tokens, 10);
    EXPECT_GT(events.usage.prompt_seconds, 0);
    EXPECT_GT(events.usage.generation_seconds, 0);

    const Engine::Counters counters = engine->counters();
    EXPECT_EQ(counters.running + counters.queued, 0);
    EXPECT_EQ(counters.prompt_tokens, 80);
    EXPECT_EQ(counters.cached_tokens, 32);
    EXPECT_EQ(counters.generated_tokens, 20);
    const auto count = [](const Histogram& times) { return std::reduce(times.counts.begin(), times.counts.end()); };
    EXPECT_EQ(count(counters.queue_time), 2);
    EXPECT_EQ(count(counters.first_token_time), 2);
    EXPECT_EQ(count(counters.token_gap), 18);
    EXPECT_NEAR(counters.token_gap.sum, counters.generation_seconds, 1e-9);
    EXPECT_EQ(counters.longest_sequence, 50);
    EXPECT_EQ(counters.held_pages, 0);
}

TEST_F(EngineTest, CountsAStopTokenButDoesNotDeliverIt) {
    allow(kEveryStep);
    Request request = make_request(0, 5, 10);
    const std::vector<Token> output = expected_ids(request);
    request.stop_tokens = {output[2]};
    const Events events = complete(request);
    EXPECT_EQ(events.finish, Finish::kStopToken);
    EXPECT_EQ(ids(events), (std::vector{output[0], output[1]}));
    EXPECT_EQ(events.usage.generated_tokens, 3);
}

TEST_F(EngineTest, StreamsEachTokenAndTimesOutWithoutOne) {
    const Request request = make_request(0, 5, 3);
    Generation generation = start(request);
    for (const Token token : expected_ids(request)) {
        const Events none = generation.wait(1ms);
        EXPECT_TRUE(none.tokens.empty() && !none.finish);
        allow(1);
        EXPECT_EQ(ids(generation.wait(60s)), std::vector{token});
    }
    EXPECT_EQ(generation.wait(0ms).finish, Finish::kLength);
}

TEST_F(EngineTest, RefusesARequestOnlyWhileTheQueueIsFull) {
    const Request request = make_request(0, 5, 10);
    std::array generations{start(request), start(request), start(request), start(request)};
    EXPECT_FALSE(engine->submit(request));
    const Engine::Counters counters = engine->counters();
    EXPECT_EQ(counters.running + counters.queued, 4);

    allow(kEveryStep);
    read_all(generations.back());  // nobody reads the others, which must hold nothing up
    EXPECT_EQ(ids(complete(request)), expected_ids(request));
}

TEST_F(EngineTest, CancelsWhenAskedDroppedOrReplaced) {
    const Request endless = make_request(0, 5, UINT32_MAX);
    Generation asked = start(endless);
    Generation replaced = start(endless);
    start(endless);
    asked.cancel();
    replaced = start(make_request(0, 5, 20));
    allow(kEveryStep);
    EXPECT_EQ(read_all(asked).finish, Finish::kCancelled);
    EXPECT_EQ(read_all(replaced).finish, Finish::kLength);

    const Engine::Counters counters = engine->counters();
    EXPECT_EQ(counters.running + counters.queued, 0);
    EXPECT_LE(counters.generated_tokens, 20 + 2);  // the step being collected may have drawn two
}

TEST_F(EngineTest, RefusesRequestsThatTheRunnerCouldNotTake) {
    Request biased = make_request(0, 5, 1);
    biased.sampling.biases.resize(kMaxLogitBiases + 1);
    Request penalised = make_request(0, 5, 1);
    penalised.sampling = {.repeat_penalty = 2, .penalty_window = kMaxPenaltyWindow + 1};
    for (const Request& request : {make_request(0, 0, 1), make_request(0, kLimits.context, 1), make_request(-1, 5, 1),
                                   make_request(0, 5, 0), biased, penalised}) {
        EXPECT_THROW(start(request), Error);
    }
    allow(kEveryStep);
    EXPECT_EQ(complete(make_request(0, kLimits.context - 1, 5)).tokens.size(), 1);
}

TEST_F(EngineTest, NonFiniteLogitsFailOneRequest) {
    const Request request = make_request(0, 5, 10);
    Generation sound = start(request);
    Generation poisoned = start(make_request(fake::kPoisonToken, 1, 10));
    allow(kEveryStep);
    const Events events = read_all(poisoned);
    EXPECT_EQ(events.finish, Finish::kError);
    EXPECT_EQ(events.error, "the model's logits are not finite");
    EXPECT_EQ(ids(read_all(sound)), expected_ids(request));
    EXPECT_FALSE(engine->failure());
}

/// Runs a test's code before each mask.
class Hooked : public fake::Sevens {
public:
    explicit Hooked(std::function<void(int masks_so_far)> hook) : hook_(std::move(hook)) {}

    TokenMask allowed() override {
        hook_(masks_++);
        return Sevens::allowed();
    }

private:
    std::function<void(int)> hook_;
    int masks_ = 0;
};

Request hooked(std::function<void(int)> hook) {
    Request request = make_request(0, 5, 10);
    request.constraint = std::make_shared<Hooked>(std::move(hook));
    return request;
}

TEST_F(EngineTest, AStuckConstraintHoldsUpNoOtherRequest) {
    allow(kEveryStep);
    for (const int stuck_at : {0, 3}) {
        std::binary_semaphore entered(0);
        std::binary_semaphore freed(0);
        const Request request = hooked([&](int masks) {
            if (masks != stuck_at) return;
            entered.release();
            freed.acquire();
        });
        Generation stuck = start(request);
        entered.acquire();
        for (const Request& other : {make_request(7, 5, 30), hooked([](int) {})}) {
            EXPECT_EQ(ids(complete(other)), expected_ids(other));
        }
        EXPECT_EQ(engine->running().at(0).usage.generated_tokens, stuck_at);
        freed.release();
        EXPECT_EQ(ids(read_all(stuck)), expected_ids(request));
    }
}

TEST_F(EngineTest, CancelsARequestWhoseConstraintIsStuck) {
    allow(kEveryStep);
    std::binary_semaphore entered(0);
    std::binary_semaphore freed(0);
    Generation stuck = start(hooked([&](int) {
        entered.release();
        freed.acquire();
    }));
    entered.acquire();
    stuck.cancel();
    EXPECT_EQ(read_all(stuck).finish, Finish::kCancelled);
    freed.release();
    engine.reset();
    EXPECT_EQ(device.steps_abandoned, 0);
}

TEST_F(EngineTest, AConstraintThatThrowsEndsOnlyItsRequest) {
    allow(kEveryStep);
    const Request broken = hooked([](int masks) {
        if (masks == 2) fail("too ambiguous");
    });
    const Events events = complete(broken);
    EXPECT_EQ(events.finish, Finish::kConstraintFailed);
    EXPECT_EQ(events.error, "too ambiguous");
    EXPECT_EQ(events.tokens.size(), 2);
    EXPECT_EQ(complete(make_request(0, 5, 10)).finish, Finish::kLength);
}

TEST_F(EngineTest, PoolsTheStatesOfAPrompt) {
    allow(kEveryStep);
    Request request = make_request(0, 64, 1);
    const auto embedding = [&](Pooling pooling) {
        request.pooling = pooling;
        return start(request).wait(60s).embedding;
    };
    const std::vector<float> states = embedding(Pooling::kNone);
    ASSERT_EQ(states, fake::expected_figures(request));
    EXPECT_EQ(embedding(Pooling::kFirst), std::vector{states.front()});
    EXPECT_EQ(embedding(Pooling::kLast), std::vector{states.back()});
    EXPECT_EQ(embedding(Pooling::kMean), std::vector{std::accumulate(states.begin(), states.end(), 0.0F) / 64});
}

TEST(Engine, GivesOnlyEmbeddingsFromAnEncoder) {
    const Runner::Limits limits{.step_tokens = 32, .sequences = 2, .pages = 4, .context = 32, .encodes = true};
    Engine engine(std::make_unique<fake::FakeRunner>(limits), {});
    Request request = make_request(0, 20, 1);
    EXPECT_THAT([&] { return engine.submit(request); }, testing::ThrowsMessage<Error>(testing::HasSubstr("encoder")));

    request.second_text = 7;
    const auto embedding = [&](Pooling pooling) {
        request.pooling = pooling;
        return engine.submit(request).value().wait(60s).embedding;
    };
    const std::vector<float> states = embedding(Pooling::kNone);
    ASSERT_EQ(states, fake::expected_figures(request));
    EXPECT_EQ(embedding(Pooling::kFirst), std::vector{states.front()});
    EXPECT_EQ(embedding(Pooling::kLast), std::vector{states.back()});
    EXPECT_NEAR(embedding(Pooling::kMean).at(0), std::accumulate(states.begin(), states.end(), 0.0F) / 20, 0.01);
}

TEST(Engine, ReplaysALateMasksRowFromTheRecurrentStateBeforeIt) {
    Runner::Limits limits = kLimits;
    limits.states = 4;
    Engine engine(std::make_unique<fake::FakeRunner>(limits), {});
    std::binary_semaphore entered(0);
    std::binary_semaphore freed(0);
    const Request request = hooked([&](int masks) {
        if (masks != 3) return;
        entered.release();
        freed.acquire();
    });
    Generation stuck = engine.submit(request).value();
    entered.acquire();
    const Request other = make_request(7, 5, 30);
    Generation passing = engine.submit(other).value();
    EXPECT_EQ(ids(read_all(passing)), expected_ids(other));
    freed.release();
    EXPECT_EQ(ids(read_all(stuck)), expected_ids(request));
}

TEST_F(EngineTest, DeliversAPromptsLogprobsWithItsFirstToken) {
    allow(kEveryStep);
    Request request = make_request(0, 40, 1);
    complete(request);  // which puts the prompt in the cache
    request.scores_prompt = true;
    std::vector<float> scores;
    for (const Logprobs& row : start(request).wait(60s).prompt_logprobs) scores.push_back(row.chosen.logprob);
    EXPECT_EQ(scores, fake::expected_figures(request));
}

TEST_F(EngineTest, AnExceptionFailsEveryRequestFromThenOn) {
    const Request request = make_request(0, 5, 10);
    std::array generations{start(request), start(request), start(request)};
    device.lost = true;
    allow(1);
    for (Generation& generation : generations) {
        const Events events = read_all(generation);
        EXPECT_EQ(events.finish, Finish::kError);
        EXPECT_EQ(events.error, "the device was lost");
    }
    EXPECT_EQ(engine->failure(), "the device was lost");
    EXPECT_EQ(complete(request).error, "the device was lost");
}

TEST_F(EngineTest, StopEndsRequestsAndCollectsTheStepsInFlight) {
    const Request request = make_request(0, 5, 100);
    Generation generation = start(request);
    allow(1);
    EXPECT_EQ(generation.wait(60s).tokens.size(), 1);

    std::jthread stopper([this] { engine->stop(); });
    for (;; std::this_thread::yield()) {  // until the stop has been asked for
        std::optional<Generation> late = engine->submit(request);
        if (late && late->wait(0ms).finish) break;
    }
    allow(kEveryStep);
    stopper.join();
    EXPECT_FALSE(engine->failure());
    engine.reset();
    EXPECT_EQ(device.steps_abandoned, 0);
    const Events events = read_all(generation);
    EXPECT_EQ(events.finish, Finish::kEngineStopped);
    EXPECT_EQ(events.error, "the engine has been stopped");
}

TEST_F(EngineTest, ServesSeveralThreads) {
    allow(kEveryStep);
    std::array<std::jthread, 4> clients;  // as many as the engine has room for, so none may ever be refused
    for (size_t client = 0; client < clients.size(); ++client) {
        clients[client] = std::jthread([this, client] {
            for (uint32_t round = 0; round < 20; ++round) {
                const Request request = make_request(static_cast<Token>(client % 2), 1 + 3 * round, 200 - 10 * round);
                EXPECT_EQ(ids(complete(request)), expected_ids(request));
            }
        });
    }
}

}  // namespace
}  // namespace vkserve
