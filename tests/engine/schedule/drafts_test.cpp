#include <gmock/gmock.h>

#include "tests/engine/schedule/rig.h"

namespace vkserve::schedule {
namespace {

using testing::ElementsAre;

constexpr Runner::Limits kDrafting{.step_tokens = 64, .sequences = 2, .pages = 32, .context = 400, .draft_tokens = 8};

/// Drafts of `length`, whose tokens from `right` on are wrong.
void draft_ahead(Rig& rig, size_t length, size_t right) {
    rig.pauses = [] { return true; };
    rig.draft_for = [=](const Rig::Record& record) {
        const std::vector<Token> all = fake::expected_outcome(record.request, kDrafting.context).tokens;
        std::vector<Token> draft(all.begin() + std::ssize(record.tokens), all.end());
        draft.resize(length);
        for (size_t i = right; i < length; ++i) draft[i] = (draft[i] + 1) % fake::kVocabulary;
        return draft;
    };
}

TEST(Drafts, GiveATokenMoreThanWasRightAndNeverPassTheLimit) {
    Rig rig(kDrafting);
    draft_ahead(rig, 4, 2);
    rig.add(make_request(0, 10, 9));
    rig.finish();
    EXPECT_THAT(rig.steps, ElementsAre(Sizes{10}, Sizes{5}, Sizes{5}, Sizes{2}));
    EXPECT_EQ(rig.records[0].drafts.drafted, 9);
    EXPECT_EQ(rig.records[0].drafts.accepted, 5);
}

TEST(Drafts, ARecurrentSequenceReplaysWhatWasRightUnlessAllWas) {
    Runner::Limits limits = kDrafting;
    limits.states = 4;
    for (const auto& [right, rows] : {std::pair(0U, 5U), std::pair(2U, 7U), std::pair(4U, 5U)}) {
        Rig rig(limits);
        draft_ahead(rig, 4, right);
        rig.add(make_request(0, 10, 40));
        rig.finish();
        EXPECT_EQ(rig.steps[2], Sizes{rows}) << right;
    }
}

TEST(Drafts, ShareTheStepsAllowanceOldestFirst) {
    Rig rig(kDrafting);
    draft_ahead(rig, 6, 6);
    rig.add(make_request(0, 10, 40));
    rig.add(make_request(100, 10, 40));
    rig.finish();
    EXPECT_THAT(rig.steps[1], ElementsAre(7, 3));
}

TEST(Drafts, LeaveOnlyAcceptedTokensInThePrefixCache) {
    Rig rig(kDrafting);
    draft_ahead(rig, 8, 3);
    const RequestId id = rig.add(make_request(0, 10, 55));
    rig.finish();
    EXPECT_EQ(rig.cached_for(rig.next_turn(id, 0, 5)), 64);
}

TEST(Drafts, LeaveARecurrentModelSnapshotsOfItsAnswer) {
    Runner::Limits limits = kDrafting;
    limits.states = 6;
    for (const size_t right : {7, 8}) {  // with 7, every step has eight tokens, and would miss every page's end
        Rig rig(limits);
        draft_ahead(rig, 8, right);
        const RequestId id = rig.add(make_request(0, 10, 300));
        rig.finish();
        EXPECT_GE(rig.cached_for(rig.next_turn(id, 0, 5)), 256) << right;
    }
}

TEST(DraftModel, ReadsAPrefixOnlyOnce) {
    Rig rig(kDrafting);
    rig.runner.add_twin(/*window=*/false, /*states=*/false);
    rig.speculator = speculate::Speculator::make({.most_computed = 2, .is_fixed = true}, rig.runner, rig.scheduler,
                                                 [] { return 0; });
    rig.add(make_request(0, 200, 10));
    rig.finish();
    const size_t first = rig.runner.twin_rows();
    EXPECT_GT(first, 200);
    const RequestId id = rig.add(make_request(0, 205, 10));
    rig.finish();
    EXPECT_GT(rig.records[id].drafts.accepted, 0);
    EXPECT_LT(rig.runner.twin_rows() - first, 32);
}

}  // namespace
}  // namespace vkserve::schedule
