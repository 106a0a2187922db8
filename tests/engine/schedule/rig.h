#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "engine/schedule/scheduler.h"
#include "tests/engine/schedule/fake_runner.h"

namespace vkserve::schedule {

using fake::make_request;
using Sizes = std::vector<size_t>;

inline Request constrained(Token first, size_t prompt_tokens, uint32_t max_tokens) {
    Request request = make_request(first, prompt_tokens, max_tokens);
    request.constraint = std::make_shared<fake::Sevens>();
    return request;
}

/// Drives a scheduler as the engine does, with an audit after every move.
struct Rig {
    struct Record {
        Request request;
        std::vector<Token> tokens;
        std::vector<float> figures;  // of its prompt's rows
        bool postponed = false;
        size_t encoded = 0;  // tiles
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
        const std::vector<SharedTile> wanted = scheduler.wanted_tiles();
        const bool busy = !step.empty() || !wanted.empty() || scheduler.steps_in_flight() > 0 ||
                          std::ranges::any_of(records, &Record::postponed);
        if (!step.empty()) {
            steps.emplace_back();
            for (const Chunk& chunk : step) {
                steps.back().push_back(chunk.tokens.size());
                computed_tokens += chunk.tokens.size();
                if (chunk.recurrent.snapshot != kNoState)
                    snapshots.push_back(chunk.position + chunk.recurrent.snapshot_rows);
            }
            runner.submit(step);
        } else if (scheduler.steps_in_flight() == 1 && !scheduler.awaited_masks().empty()) {
            give_masks();
        } else if (scheduler.steps_in_flight() > 0) {
            scheduler.apply(runner.collect());
            ++collected;
        }
        if (step.empty() && !wanted.empty() && !encoder_is_slow()) {
            for (const RequestId id : scheduler.supply(fake::embedding_of(*wanted.front()))) ++records[id].encoded;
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
        EXPECT_EQ(scheduler.held_pages() + scheduler.held_window_pages() + scheduler.held_states(), 0);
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

    /// A request's prompt without its last `rewritten` tokens, or else with its answer, and then `added` new tokens.
    [[nodiscard]] Request next_turn(RequestId id, size_t rewritten, size_t added) const {
        Request request = records[id].request;
        std::vector<Token>& prompt = request.prompt;
        prompt.resize(prompt.size() - rewritten);
        if (rewritten == 0) prompt.insert(prompt.end(), records[id].tokens.begin(), records[id].tokens.end());
        prompt.insert(prompt.end(), added, fake::kVocabulary - 1 - static_cast<Token>(id));
        return request;
    }

    fake::FakeRunner runner;
    Scheduler scheduler;
    std::vector<Record> records;  // by id
    std::vector<RequestId> finish_order;
    std::vector<Sizes> steps;                                                  // the tokens in each chunk
    std::function<bool(RequestId)> is_late = [](RequestId) { return false; };  // a request's mask, now
    std::function<bool()> encoder_is_slow = [] { return false; };
    Sizes snapshots;  // their positions
    size_t postponements = 0;
    size_t computed_tokens = 0;
    size_t collected = 0;  // steps
    size_t stalls = 0;     // tokens that did not come in the step after their predecessor's
};

}  // namespace vkserve::schedule
