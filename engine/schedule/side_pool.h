#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace vkserve::schedule {

/// Hands out what a sequence needs beside its pages: window pages, or recurrent states. An item that is published
/// under a Prefix::serial keeps its contents when its last holder lets go, until the room is needed.
///
/// Published items are evicted by rank, and within a rank the least recently used goes first.
class SidePool {
public:
    static constexpr uint32_t kNone = UINT32_MAX;

    /// Lasting items go before passing ones while they and the claimed ones outnumber those by more than `lead`.
    /// Otherwise old lasting items would fill the pool for good.
    SidePool(uint32_t size, uint32_t lead);

    [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(items_.size()); }
    [[nodiscard]] uint32_t held() const { return held_; }
    /// Items that nobody holds, whether blank or cached.
    [[nodiscard]] uint32_t available() const { return size() - held_; }
    /// Whether allocate() would spare the claimed items, and leave the lasting ones their lead.
    [[nodiscard]] bool has_spare() const;

    /// Takes one of the available() items, a blank one if there is any.
    uint32_t allocate();

    /// The item that is published under `serial`, or kNone.
    [[nodiscard]] uint32_t find(uint64_t serial) const;
    [[nodiscard]] bool is_held(uint32_t item) const { return items_[item].holders > 0; }
    /// The calls of hold() for its prefix.
    [[nodiscard]] uint32_t hits(uint32_t item) const { return items_[item].hits; }

    /// Adds a holder to an item from find(), and keeps it. It is shared, so nobody may write to it.
    void hold(uint32_t item);
    void release(uint32_t item);

    /// Offers a held item. It is passing, unless it replaces one of a higher rank or its serial is claimed.
    void publish(uint32_t item, uint64_t serial);

    // There need not be an item under `serial` for these.
    void keep(uint64_t serial);       // makes it lasting unless it is claimed, and the most recently used
    void supersede(uint64_t serial);  // if it is passing
    void claim(uint64_t serial);      // until as many calls of unclaim()
    void unclaim(uint64_t serial);    // also keeps it
    void withdraw(uint64_t serial);

    /// Throws unless blank, cached and held items add up, and each published one is under one of `serials`. `holds`
    /// names each item once for each of its holders.
    void audit(std::span<const uint32_t> holds, const std::unordered_set<uint64_t>& serials) const;

private:
    enum Rank : uint8_t { kSuperseded, kPassing, kLasting, kClaimed, kRanks };

    struct Item {
        uint32_t holders = 0;
        bool published = false;  // the fields below count only if it is
        Rank rank = kPassing;
        uint32_t hits = 0;
        uint64_t serial = 0;
        std::list<uint32_t>::iterator place;  // in cached_[rank], while it has no holder
    };

    [[nodiscard]] bool lasting_exceed_lead() const;
    [[nodiscard]] Rank next_evicted() const;
    void set_rank(uint32_t item, Rank rank);

    uint32_t lead_;
    std::vector<Item> items_;
    std::vector<uint32_t> blank_;
    std::array<std::list<uint32_t>, kRanks> cached_;  // published and not held; the next to be evicted is first
    std::unordered_map<uint64_t, uint32_t> item_of_serial_;
    std::unordered_multiset<uint64_t> claims_;
    uint32_t held_ = 0;
};

}  // namespace vkserve::schedule
