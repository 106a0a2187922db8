#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/schedule/checkpoints.h"
#include "engine/schedule/runner.h"
#include "engine/schedule/side_pool.h"

namespace vkserve::schedule {

static_assert(SidePool::kNone == kNoState);

/// One sequence's recurrent states: its own, the snapshot it resumes from, and those being taken. Below, `serials` has
/// the Prefix::serial of each of its published pages.
///
/// It claims the snapshots at its checkpoints while it runs, or a long answer would outlast the one that its next turn
/// needs. While it generates it takes a rolling one at the end of each page, which supersedes the one before.
///
/// A chunk with a draft takes its one snapshot before the draft, into a borrowed state. If the draft is not accepted
/// whole, the sequence goes on from there. That snapshot is also the rolling one, if it is at the end of a page.
class RecurrentStates {
public:
    /// Rolling snapshots come often and save the least, so they leave the lasting ones this lead: room for a system
    /// prompt and a turn.
    static constexpr uint32_t kLastingLead = 2;

    /// Drafts leap over the ends of pages. They stop at every so many positions, which a next turn may compute again.
    static constexpr uint32_t kDraftStride = 8 * kPageTokens;

    /// A masked draw may be taken back, and a state cannot. So such a sequence writes to two in turn.
    static constexpr uint32_t owned(bool masked) { return masked ? 2 : 1; }

    struct Start {
        bool masked = false;
        Checkpoints checkpoints;
        uint32_t rolls_after = UINT32_MAX;  // the position after which it takes rolling snapshots
    };

    [[nodiscard]] std::vector<uint32_t> held() const;

    /// Takes owned() states, and unless `serials` is empty holds the snapshot after those pages.
    void start(std::span<const uint64_t> serials, const Start& start, SidePool& pool);

    /// For the next chunk. A snapshot that the pool has no state for is skipped.
    StateUse plan(uint32_t position, uint32_t end, bool masked, SidePool& pool);

    /// How far the known rows of a chunk with a draft may get from `position`, if they are to meet a rolling snapshot
    /// often enough.
    [[nodiscard]] uint32_t draft_horizon(uint32_t position) const;

    /// Takes the state that a draft needs, unless the pool has none to spare. plan() gives it back.
    bool borrow(SidePool& pool);

    /// In place of plan(), after borrow(), for a chunk whose rows from `known_end` on are a draft.
    StateUse plan_draft(uint32_t position, uint32_t known_end, bool masked);

    /// Once that chunk has run: keeps the state after the draft, or else the one before it.
    void settle_draft(bool is_accepted, SidePool& pool);

    /// Takes back the latest chunk, which is masked and starts at `position`.
    void take_back(uint32_t position, SidePool& pool);

    /// Publishes the snapshots up to `computed`, and lets go of the one that it resumed from once that has been read.
    void advance(uint32_t computed, std::span<const uint64_t> serials, SidePool& pool);

    /// Gives back all, and keeps its latest rolling snapshot.
    void release(SidePool& pool);

    /// For a preemption, which evicts its last pages and their snapshots: keeps whichever earlier ones are left.
    static void keep_all(std::span<const uint64_t> serials, SidePool& pool);

private:
    struct Snapshot {
        uint32_t state = kNoState;
        uint32_t position = 0;
    };

    void give_back(SidePool& pool);
    /// Moves on to the state that the next chunk writes.
    StateUse turn(bool masked);
    /// Where to take a snapshot among the rows from `position` to `end`, or 0.
    [[nodiscard]] uint32_t snapshot_position(uint32_t position, uint32_t end, const SidePool& pool) const;
    void publish(Snapshot snapshot, uint64_t serial, SidePool& pool);

    Start start_;
    std::array<uint32_t, 2> own_{kNoState, kNoState};
    uint32_t latest_ = kNoState;       // holds the sequence as far as it is planned
    uint32_t previous_ = kNoState;     // what the latest chunk reads
    Snapshot before_draft_;            // borrowed
    Snapshot resumed_;                 // a published one that the next chunk reads
    std::vector<Snapshot> in_flight_;  // oldest first

    // The serials of snapshots that it does not hold, so they may be gone.
    std::optional<uint64_t> shared_;  // claimed: of a prefix that other conversations have too
    std::optional<uint64_t> turn_;    // claimed
    std::optional<uint64_t> rolling_;
};

}  // namespace vkserve::schedule
