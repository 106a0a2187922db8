#include "engine/runtime/micro_batches.h"

#include <gtest/gtest.h>

#include <map>
#include <vector>

namespace vkserve::runtime {
namespace {

TEST(MicroBatches, CarryAStateFromPieceToPieceAndTakeItsSnapshotOnce) {
    const std::vector<Token> tokens(40);
    const Sampling sampling;
    for (uint32_t rows = 1; rows <= tokens.size(); ++rows) {
        const Chunk whole{.position = 16,
                          .tokens = tokens,
                          .sampling = &sampling,
                          .recurrent = {.from = 0, .to = 1, .snapshot = 2, .snapshot_rows = rows}};
        std::map<uint32_t, uint32_t> positions{{0, 16}};  // that each state has reached
        for (const std::vector<Chunk>& piece : cut_into_micro_batches({&whole, 1}, 4)) {
            const Chunk& chunk = piece.at(0);
            const StateUse& use = chunk.recurrent;
            ASSERT_EQ(positions.at(use.from), chunk.position);
            positions[use.to] = chunk.position + chunk.tokens.size();
            if (use.snapshot == kNoState) continue;
            EXPECT_TRUE(use.snapshot_rows >= 1 && use.snapshot_rows <= chunk.tokens.size());
            EXPECT_TRUE(positions.emplace(use.snapshot, chunk.position + use.snapshot_rows).second);
        }
        EXPECT_EQ(positions, (std::map<uint32_t, uint32_t>{{0, 16}, {1, 56}, {2, 16 + rows}}));
    }
}

}  // namespace
}  // namespace vkserve::runtime
