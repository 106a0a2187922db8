#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>

#include "tests/engine/schedule/rig.h"

namespace vkserve::schedule {
namespace {

/// The kinds that a model has beside full attention.
struct Layers {
    bool window;
    bool states;
};

/// Random requests, many of which share a prefix with an earlier prompt or its answer.
class Traffic {
public:
    explicit Traffic(uint32_t seed) : random_(seed) {}

    uint32_t between(size_t low, size_t high) { return static_cast<uint32_t>(low + random_() % (high - low + 1)); }
    bool one_in(uint32_t count) { return between(1, count) == 1; }

    Runner::Limits limits(Layers layers) {
        const uint32_t sequences = between(1, 8);
        Runner::Limits limits{.step_tokens = sequences + (one_in(8) ? 0 : between(1, 48)),
                              .sequences = sequences,
                              .pages = between(1, 28),
                              .context = between(2, 400)};
        if (layers.window) {
            limits.window = between(1, one_in(2) ? 64 : 200);
            const uint32_t least = ((limits.window + limits.step_tokens) / kPageTokens) + 2;
            limits.window_pages = std::min(limits.pages, least + (one_in(4) ? 0 : between(0, 24)));
        }
        if (layers.states) limits.states = sequences + (one_in(3) ? 1 : between(1, (2 * sequences) + 4));
        return limits;
    }

    Runner::Limits limits_with_drafts(Layers layers) {
        Runner::Limits with = limits(layers);
        with.draft_tokens = between(1, 24);
        with.step_tokens = std::max(with.step_tokens, with.sequences + (2 * with.draft_tokens));
        if (layers.window) with.window_pages = std::min(with.pages, with.window_pages + 4);
        return with;
    }

    /// What the request will really get next, mostly with a mistake somewhere.
    std::vector<Token> draft(const Rig::Record& record, uint32_t context) {
        Request ahead = record.request;
        ahead.max_tokens = record.tokens.size() + between(0, 20);
        ahead.stop_tokens.clear();
        std::vector<Token> tokens = fake::expected_outcome(ahead, context).tokens;
        tokens.erase(tokens.begin(), tokens.begin() + std::min(std::ssize(tokens), std::ssize(record.tokens)));
        if (tokens.empty() || one_in(3)) return tokens;
        Token& wrong = tokens[between(0, tokens.size() - 1)];
        wrong = one_in(4) ? fake::kPoisonToken : static_cast<Token>(wrong + (one_in(2) ? 7 : 1)) % fake::kVocabulary;
        return tokens;
    }

    /// Adds requests at random times, cancels some, and runs them all to their ends.
    void run(Rig& rig) {
        rig.is_late = [this](RequestId) { return one_in(4); };
        while (rig.records.size() < 16) {
            rig.add(request(rig));
            for (uint32_t moves = one_in(2) ? 0 : between(1, 60); moves > 0; --moves) rig.advance();
            if (one_in(4)) rig.scheduler.cancel(between(0, rig.records.size() - 1));
        }
        rig.finish();
    }

    Request request(const Rig& rig) {
        const uint32_t context = rig.scheduler.limits().context;
        Request request{.max_tokens = one_in(2) ? UINT32_MAX : between(1, 40), .use_cache = !one_in(6)};
        if (!rig.records.empty() && !one_in(3)) {
            const Rig::Record& earlier = rig.records[between(0, rig.records.size() - 1)];
            request.prompt = earlier.request.prompt;
            request.prompt.insert(request.prompt.end(), earlier.tokens.begin(), earlier.tokens.end());
            request.prompt.resize(between(0, request.prompt.size()));
            request.images = earlier.request.images;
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

    /// Mostly those of the prompt that it continues. Others have few places and contents, so that they nearly match.
    void add_images(Request& request, uint32_t most_tokens) {
        const bool is_refused = request.pooling || request.scores_prompt;
        std::erase_if(request.images, [&](const PromptImage& image) { return image.end() > request.prompt.size(); });
        if (is_refused || one_in(4)) request.images.clear();
        if (is_refused || !request.images.empty()) return;
        for (uint32_t position = 0; !one_in(5);) {
            position += one_in(2) ? 0 : 15;
            const uint32_t tokens = one_in(4) ? 1 : most_tokens;
            if (position + tokens > request.prompt.size()) return;
            request.images.push_back(fake::make_image(position, tokens, one_in(4)));
            position += tokens;
        }
    }

private:
    std::mt19937 random_;
};

class RandomTraffic : public testing::TestWithParam<Layers> {};

TEST_P(RandomTraffic, GivesEveryRequestItsOwnTokens) {
    uint64_t preemptions = 0;
    uint64_t cache_hits = 0;
    uint64_t postponements = 0;
    std::map<Finish, uint64_t> finishes;
    for (uint32_t seed = 0; seed < 320 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Traffic traffic(seed);
        Rig rig(traffic.limits(GetParam()));
        traffic.run(rig);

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

TEST_P(RandomTraffic, GivesEveryRequestItsOwnTokensWhateverIsDrafted) {
    uint64_t preemptions = 0;
    uint64_t postponements = 0;
    DraftOutcome free;
    DraftOutcome masked;
    for (uint32_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Traffic traffic(seed);
        Rig rig(traffic.limits_with_drafts(GetParam()));
        rig.draft_for = [&](const Rig::Record& record) {
            return traffic.draft(record, rig.scheduler.limits().context);
        };
        rig.pauses = [&] { return !traffic.one_in(4); };
        traffic.run(rig);

        postponements += rig.postponements;
        preemptions += rig.scheduler.preemptions();
        for (const Rig::Record& record : rig.records) {
            DraftOutcome& sum = record.request.constraint ? masked : free;
            sum = {sum.drafted + record.drafts.drafted, sum.accepted + record.drafts.accepted};
        }
    }
    EXPECT_GT(preemptions, 30);
    EXPECT_GT(postponements, 100);
    for (const DraftOutcome& sum : {free, masked}) {
        EXPECT_GT(sum.accepted, 1000);
        EXPECT_GT(sum.drafted - sum.accepted, 500);
    }
}

// A stale cell or state in the draft model's cache would make it guess wrong.
TEST_P(RandomTraffic, ADraftModelThatIsTheModelItselfIsAlwaysRight) {
    uint64_t accepted = 0;
    for (uint32_t seed = 0; seed < 120 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Traffic traffic(seed);
        Rig rig(traffic.limits_with_drafts(GetParam()));
        rig.runner.add_twin(/*window=*/seed % 2 == 1, /*states=*/seed % 3 == 1);
        const speculate::Options options{.most_computed = traffic.between(1, 9), .is_fixed = true};
        rig.speculator = speculate::Speculator::make(options, rig.runner, rig.scheduler, [] { return 0; });
        traffic.run(rig);
        for (const Rig::Record& record : rig.records) {
            if (record.request.constraint) continue;  // which the draft model does not know of
            EXPECT_EQ(record.drafts.accepted, record.drafts.drafted);
            accepted += record.drafts.accepted;
        }
    }
    EXPECT_GT(accepted, 5000);
}

TEST_P(RandomTraffic, GivesEveryRequestItsOwnImages) {
    uint64_t preemptions = 0;
    uint64_t hits_past_an_image = 0;
    uint64_t encoded = 0;
    for (uint32_t seed = 0; seed < 320 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Traffic traffic(seed);
        Runner::Limits limits = traffic.limits(GetParam());
        limits.whole_images = !GetParam().states && traffic.one_in(2);
        limits.cached_image_tokens = traffic.between(0, 100);
        const uint32_t most_tokens = traffic.between(1, limits.whole_images ? limits.step_tokens : 40);
        Rig rig(limits);
        rig.is_late = [&traffic](RequestId) { return traffic.one_in(4); };
        rig.encoder_is_slow = [&traffic] { return traffic.one_in(2); };
        while (rig.records.size() < 16) {
            Request request = traffic.request(rig);
            traffic.add_images(request, most_tokens);
            rig.add(request);
            for (uint32_t moves = traffic.one_in(2) ? 0 : traffic.between(1, 60); moves > 0; --moves) rig.advance();
            if (traffic.one_in(4)) rig.scheduler.cancel(traffic.between(0, rig.records.size() - 1));
        }
        rig.finish();

        preemptions += rig.scheduler.preemptions();
        for (const Rig::Record& record : rig.records) {
            hits_past_an_image += !record.request.images.empty() && record.cached > record.request.images[0].position;
            encoded += record.encoded;
        }
    }
    EXPECT_GT(preemptions, 50);
    EXPECT_GT(hits_past_an_image, 20);
    EXPECT_GT(encoded, 500);
}

INSTANTIATE_TEST_SUITE_P(Scheduler, RandomTraffic,
                         testing::Values(Layers{false, false}, Layers{true, false}, Layers{false, true},
                                         Layers{true, true}),
                         [](const testing::TestParamInfo<Layers>& layers) {
                             return std::string("Pages") + (layers.param.window ? "AndWindow" : "") +
                                    (layers.param.states ? "AndStates" : "");
                         });

TEST(Encoder, GivesEveryRequestItsOwnStatesUnderRandomTraffic) {
    size_t shared_steps = 0;
    for (uint32_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Traffic traffic(seed);
        Runner::Limits limits = traffic.limits({.window = seed % 2 == 0, .states = false});
        limits.encodes = true;
        limits.step_tokens = std::max(limits.step_tokens, 2U);
        Rig rig(limits);
        while (rig.records.size() < 16) {
            Request request = make_request(0, traffic.between(1, rig.scheduler.limits().context), 1);
            request.pooling = static_cast<Pooling>(traffic.between(0, 3));
            if (traffic.one_in(2)) request.second_text = traffic.between(0, request.prompt.size());
            rig.add(request);
            for (uint32_t moves = traffic.between(0, 2); moves > 0; --moves) rig.advance();
            if (traffic.one_in(6)) rig.scheduler.cancel(traffic.between(0, rig.records.size() - 1));
        }
        rig.finish();
        for (const Rig::Record& record : rig.records) EXPECT_EQ(record.cached.value_or(0), 0);
        for (const Sizes& step : rig.steps) shared_steps += step.size() > 1;
    }
    EXPECT_GT(shared_steps, 100);
}

}  // namespace
}  // namespace vkserve::schedule
