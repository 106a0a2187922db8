#include "engine/schedule/recurrent_states.h"

#include <utility>

namespace vkserve::schedule {
namespace {

void move_claim(std::optional<uint64_t>& claimed, std::optional<uint64_t> serial, SidePool& pool) {
    if (claimed) pool.unclaim(*claimed);
    claimed = serial;
    if (claimed) pool.claim(*claimed);
}

}  // namespace

std::vector<uint32_t> RecurrentStates::held() const {
    std::vector<uint32_t> states{own_[0], own_[1], resumed_.state, before_draft_.state};
    for (const Snapshot& snapshot : in_flight_) states.push_back(snapshot.state);
    std::erase(states, kNoState);
    return states;
}

void RecurrentStates::start(std::span<const uint64_t> serials, const Start& start, SidePool& pool) {
    start_ = start;
    if (!serials.empty()) {
        resumed_ = {pool.find(serials.back()), static_cast<uint32_t>(serials.size()) * kPageTokens};
        pool.hold(resumed_.state);
        // A conversation's next turn is one hit.
        if (pool.hits(resumed_.state) > 1) move_claim(shared_, serials.back(), pool);
        if (resumed_.position == start.checkpoints.turn) move_claim(turn_, serials.back(), pool);
    }
    latest_ = resumed_.state;
    for (uint32_t i = 0; i < owned(start.masked); ++i) own_[i] = pool.allocate();
}

uint32_t RecurrentStates::snapshot_position(uint32_t position, uint32_t end, const SidePool& pool) const {
    if (pool.available() == 0) return 0;
    // A chunk has one snapshot. That at a fork serves more requests, this one's next turn among them.
    for (const uint32_t checkpoint : {start_.checkpoints.fork, start_.checkpoints.turn}) {
        if (position < checkpoint && checkpoint <= end) return checkpoint;
    }
    const uint32_t boundary = end / kPageTokens * kPageTokens;
    return boundary > position && boundary > start_.rolls_after && pool.has_spare() ? boundary : 0;
}

StateUse RecurrentStates::turn(bool masked) {
    const bool in_second = latest_ != kNoState && latest_ == own_[1];
    const bool to_second = masked ? latest_ == own_[0] : in_second;
    previous_ = std::exchange(latest_, own_[to_second ? 1 : 0]);
    return {.from = previous_, .to = latest_};
}

StateUse RecurrentStates::plan(uint32_t position, uint32_t end, bool masked, SidePool& pool) {
    give_back(pool);
    StateUse use = turn(masked);
    if (const uint32_t taken_at = snapshot_position(position, end, pool)) {
        use.snapshot = pool.allocate();
        use.snapshot_rows = taken_at - position;
        in_flight_.push_back({use.snapshot, taken_at});
    }
    return use;
}

uint32_t RecurrentStates::draft_horizon(uint32_t position) const {
    return position < start_.rolls_after ? UINT32_MAX : (position / kDraftStride + 1) * kDraftStride;
}

bool RecurrentStates::borrow(SidePool& pool) {
    if (before_draft_.state == kNoState && pool.has_spare()) before_draft_.state = pool.allocate();
    return before_draft_.state != kNoState;
}

void RecurrentStates::give_back(SidePool& pool) {
    if (before_draft_.state != kNoState) pool.release(std::exchange(before_draft_, {}).state);
}

StateUse RecurrentStates::plan_draft(uint32_t position, uint32_t known_end, bool masked) {
    StateUse use = turn(masked);
    use.snapshot = before_draft_.state;
    use.snapshot_rows = known_end - position;
    before_draft_.position = known_end;
    return use;
}

void RecurrentStates::settle_draft(bool is_accepted, SidePool& pool) {
    uint32_t& written = own_[latest_ == own_[0] ? 0 : 1];
    if (!is_accepted) latest_ = before_draft_.state;
    if (before_draft_.position % kPageTokens == 0 && before_draft_.position > start_.rolls_after) {
        in_flight_.push_back(std::exchange(before_draft_, {}));
    } else if (!is_accepted) {
        std::swap(written, before_draft_.state);
    }
    give_back(pool);
}

void RecurrentStates::take_back(uint32_t position, SidePool& pool) {
    latest_ = previous_;
    give_back(pool);
    if (in_flight_.empty() || in_flight_.back().position <= position) return;
    pool.release(in_flight_.back().state);  // its step still writes to it, but before any later step does
    in_flight_.pop_back();
}

void RecurrentStates::advance(uint32_t computed, std::span<const uint64_t> serials, SidePool& pool) {
    if (resumed_.state != kNoState && computed > resumed_.position) pool.release(std::exchange(resumed_, {}).state);
    while (!in_flight_.empty() && in_flight_.front().position <= computed) {
        publish(in_flight_.front(), serials[(in_flight_.front().position / kPageTokens) - 1], pool);
        in_flight_.erase(in_flight_.begin());
    }
}

void RecurrentStates::publish(Snapshot snapshot, uint64_t serial, SidePool& pool) {
    pool.publish(snapshot.state, serial);
    if (snapshot.state == latest_) {
        resumed_ = snapshot;
    } else {
        pool.release(snapshot.state);
    }
    if (snapshot.position > start_.rolls_after) {
        if (rolling_) pool.supersede(*rolling_);
        rolling_ = serial;
        return;
    }
    if (snapshot.position == start_.checkpoints.turn) move_claim(turn_, serial, pool);
    if (snapshot.position == start_.checkpoints.fork) move_claim(shared_, serial, pool);
    if (shared_) pool.keep(*shared_);  // so that it outlasts the turns that follow it
}

void RecurrentStates::release(SidePool& pool) {
    for (const uint32_t state : held()) pool.release(state);
    if (rolling_) pool.keep(*rolling_);
    move_claim(turn_, std::nullopt, pool);
    move_claim(shared_, std::nullopt, pool);
    *this = {};
}

void RecurrentStates::keep_all(std::span<const uint64_t> serials, SidePool& pool) {
    for (const uint64_t serial : serials) pool.keep(serial);
}

}  // namespace vkserve::schedule
