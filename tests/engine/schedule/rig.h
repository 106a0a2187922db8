#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "engine/schedule/scheduler.h"
#include "engine/speculate/speculator.h"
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
        DraftOutcome drafts;     // in all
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
        if (draft_for && scheduler.steps_in_flight() == 0) propose_drafts();
        const bool waits = (speculator && !speculator->prepare_step()) || (scheduler.steps_in_flight() > 0 && pauses());
        const std::span<const Chunk> step = waits ? std::span<const Chunk>() : scheduler.plan();
        const size_t collected_before = collected;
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
            if (speculator) speculator->note_submitted(step);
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
        const std::vector<Update> updates = scheduler.take_updates();
        if (speculator) speculator->note_updates(updates, collected > collected_before);
        for (const Update& update : updates) note(update);
        scheduler.audit();
        return busy;
    }

    void propose_drafts() {
        for (const Stream& stream : scheduler.streams()) {
            std::vector<Token> draft = draft_for(records[stream.id]);
            draft.resize(scheduler.make_draft_room(stream.id, draft.size()));
            scheduler.propose(stream.id, draft);
        }
    }

    void give_masks() {
        std::vector<TokenMask> masks;
        for (const MaskedChunk& chunk : scheduler.awaited_masks()) {
            Record& record = records[chunk.id];
            const size_t end = masks.size() + chunk.draws();
            record.postponed = !record.finish && is_late(chunk.id);
            postponements += record.postponed;
            if (record.postponed) {
                scheduler.postpone(chunk.id);
            } else if (!record.finish) {
                fake::Sevens constraint;
                constraint.accept(record.tokens.empty() ? 0 : record.tokens.back());
                std::vector<TokenMask> own = constraint.look_ahead(chunk.draft);
                if (!own.empty() && is_late(chunk.id)) own.resize(own.size() / 2);  // it cannot tell any further
                masks.push_back(constraint.allowed());
                masks.insert(masks.end(), own.begin(), own.end());
                scheduler.keep_draws(chunk.id, own.size() + 1);
            }
            masks.resize(end);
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
        record.drafts = {record.drafts.drafted + update.draft.drafted, record.drafts.accepted + update.draft.accepted};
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
    std::function<std::vector<Token>(const Record&)> draft_for;  // between steps, if set
    std::function<bool()> pauses = [] { return false; };         // until the step in flight is applied
    std::unique_ptr<speculate::Speculator> speculator;
    Sizes snapshots;  // their positions
    size_t postponements = 0;
    size_t computed_tokens = 0;
    size_t collected = 0;  // steps
    size_t stalls = 0;     // tokens that did not come in the step after their predecessor's
};

}  // namespace vkserve::schedule
