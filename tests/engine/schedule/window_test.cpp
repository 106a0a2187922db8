#include <gtest/gtest.h>

#include "tests/engine/schedule/rig.h"

namespace vkserve::schedule {
namespace {

/// A window of 4 pages and steps of 2. The default pool has 6 for each sequence and one more, and two steps.
Runner::Limits with_window(uint32_t sequences, uint32_t window_pages = 0) {
    return {.step_tokens = 32,
            .sequences = sequences,
            .pages = 512,
            .context = 2048,
            .window = 64,
            .window_pages = window_pages > 0 ? window_pages : ((sequences + 1) * 6) + 4};
}

TEST(Window, GivesBackThePagesThatLeaveIt) {
    Rig rig(with_window(1, 512));
    rig.add(make_request(0, 500, 300));
    while (rig.advance()) ASSERT_LE(rig.scheduler.held_window_pages(), rig.records[0].tokens.empty() ? 9 : 6);
    rig.finish();
}

TEST(Window, ChangesNoStepIfItsPoolHasRoomForEverySequence) {
    Runner::Limits plain = with_window(4);
    plain.window = 0;
    Rig windowed(with_window(4));
    Rig full(plain);
    for (Rig* rig : {&windowed, &full}) {
        for (Token first = 0; first < 10; ++first) rig->add(make_request(first, 100 + 37 * first, 150));
        rig->finish();
    }
    EXPECT_EQ(windowed.steps, full.steps);
}

TEST(Window, MakesProgressInTheSmallestPool) {
    Rig rig(with_window(4, 8));
    for (Token first = 0; first < 6; ++first) rig.add(make_request(first, 1 + 60 * first, 200));
    rig.finish();
    EXPECT_EQ(rig.scheduler.preemptions(), 0);
}

TEST(Window, KeepsThePagesBeforeTheEndsOfAPromptAndOfItsAnswer) {
    for (const size_t rewritten : {0, 8}) {
        Rig rig(with_window(2));
        rig.cached_for(make_request(0, 500, 300));
        rig.cached_for(make_request(1, 700, 1));
        EXPECT_EQ(rig.cached_for(rig.next_turn(0, rewritten, 30)), rewritten == 0 ? 784 : 480);
    }
}

TEST(Window, NeedsItsPagesForAHitAndKeepsThemWhereAPromptForked) {
    Rig rig(with_window(2));
    for (Token user = 0; user < 6; ++user) {
        Request request = make_request(0, 200, 1);
        request.prompt.insert(request.prompt.end(), 600, 500 + user);
        EXPECT_EQ(rig.cached_for(request), user < 2 ? 0 : 192);
    }
}

TEST(Window, ServesAnyPrefixWhileItsPoolHasRoom) {
    Rig rig(with_window(1, 512));
    rig.cached_for(make_request(0, 500, 1));
    EXPECT_EQ(rig.cached_for(make_request(0, 200, 1)), 192);
}

}  // namespace
}  // namespace vkserve::schedule
