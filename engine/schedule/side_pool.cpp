#include "engine/schedule/side_pool.h"

#include <algorithm>
#include <numeric>

#include "engine/base/error.h"

namespace vkserve::schedule {

SidePool::SidePool(uint32_t size, uint32_t lead) : lead_(lead), items_(size), blank_(size) {
    std::iota(blank_.rbegin(), blank_.rend(), 0U);
}

bool SidePool::lasting_exceed_lead() const {
    return !cached_[kLasting].empty() &&
           cached_[kLasting].size() + cached_[kClaimed].size() > cached_[kPassing].size() + uint64_t{lead_};
}

bool SidePool::has_spare() const {
    return !blank_.empty() || !cached_[kSuperseded].empty() || !cached_[kPassing].empty() || lasting_exceed_lead();
}

SidePool::Rank SidePool::next_evicted() const {
    if (!cached_[kSuperseded].empty()) return kSuperseded;
    if (!cached_[kPassing].empty()) return lasting_exceed_lead() ? kLasting : kPassing;
    return cached_[kLasting].empty() ? kClaimed : kLasting;
}

uint32_t SidePool::allocate() {
    if (available() == 0) fail("internal error: all {} window pages or states are held", size());
    if (blank_.empty()) withdraw(items_[cached_[next_evicted()].front()].serial);
    const uint32_t item = blank_.back();
    blank_.pop_back();
    items_[item] = {.holders = 1};
    ++held_;
    return item;
}

uint32_t SidePool::find(uint64_t serial) const {
    const auto entry = item_of_serial_.find(serial);
    return entry == item_of_serial_.end() ? kNone : entry->second;
}

void SidePool::hold(uint32_t item) {
    Item& entry = items_[item];
    if (entry.holders++ == 0) {
        cached_[entry.rank].erase(entry.place);
        ++held_;
    }
    entry.rank = std::max(entry.rank, kLasting);
    ++entry.hits;
}

void SidePool::release(uint32_t item) {
    Item& entry = items_[item];
    if (--entry.holders > 0) return;
    --held_;
    if (entry.published) {
        entry.place = cached_[entry.rank].insert(cached_[entry.rank].end(), item);
    } else {
        blank_.push_back(item);
    }
}

void SidePool::publish(uint32_t item, uint64_t serial) {
    Item& entry = items_[item];
    if (const uint32_t twin = find(serial); twin != kNone) {
        entry.rank = std::max(entry.rank, items_[twin].rank);
        entry.hits = items_[twin].hits;
        withdraw(serial);
    }
    if (claims_.contains(serial)) entry.rank = kClaimed;
    entry.published = true;
    entry.serial = serial;
    item_of_serial_.emplace(serial, item);
}

void SidePool::set_rank(uint32_t item, Rank rank) {
    Item& entry = items_[item];
    if (entry.holders == 0) cached_[rank].splice(cached_[rank].end(), cached_[entry.rank], entry.place);
    entry.rank = rank;
}

void SidePool::keep(uint64_t serial) {
    if (const uint32_t item = find(serial); item != kNone)
        set_rank(item, claims_.contains(serial) ? kClaimed : kLasting);
}

void SidePool::supersede(uint64_t serial) {
    const uint32_t item = find(serial);
    if (item != kNone && items_[item].rank == kPassing) set_rank(item, kSuperseded);
}

void SidePool::claim(uint64_t serial) {
    claims_.insert(serial);
    keep(serial);
}

void SidePool::unclaim(uint64_t serial) {
    claims_.extract(serial);
    keep(serial);
}

void SidePool::withdraw(uint64_t serial) {
    const uint32_t item = find(serial);
    if (item == kNone) return;
    item_of_serial_.erase(serial);
    Item& entry = items_[item];
    entry.published = false;
    if (entry.holders == 0) {
        cached_[entry.rank].erase(entry.place);
        blank_.push_back(item);
    }
}

void SidePool::audit(std::span<const uint32_t> holds, const std::unordered_set<uint64_t>& serials) const {
    struct Mentions {
        uint32_t blank = 0;
        std::array<uint32_t, kRanks> cached{};
        uint32_t held = 0;
        uint32_t keyed = 0;

        bool operator==(const Mentions&) const = default;
    };
    std::vector<Mentions> found(items_.size());
    size_t unheld = blank_.size();
    for (const uint32_t item : blank_) ++found[item].blank;
    for (size_t rank = 0; rank < kRanks; ++rank) {
        for (const uint32_t item : cached_[rank]) ++found[item].cached[rank];
        unheld += cached_[rank].size();
    }
    for (const uint32_t item : holds) ++found[item].held;
    for (const auto& [serial, item] : item_of_serial_) {
        if (!serials.contains(serial)) fail("internal error: window page or state {} has outlived its page", item);
        ++found[item].keyed;
    }
    if (unheld != available()) fail("internal error: the count of held window pages or states is wrong");
    if (held_ == 0 && !claims_.empty()) fail("internal error: a claim on a state has outlived its sequence");

    for (size_t index = 0; index < items_.size(); ++index) {
        const Item& item = items_[index];
        Mentions expected{.blank = item.holders == 0 && !item.published, .held = item.holders, .keyed = item.published};
        expected.cached[item.rank] = item.holders == 0 && item.published ? 1 : 0;
        if (found[index] != expected) {
            fail("internal error: the accounts of window page or state {} do not add up", index);
        }
    }
}

}  // namespace vkserve::schedule
