#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace vkserve {

/// Keeps the values that were used last, as far as their weights fit a capacity.
template <typename Value>
class Recent {
public:
    explicit Recent(uint64_t capacity) : capacity_(capacity) {}
    Recent(const Recent&) = delete;
    Recent& operator=(const Recent&) = delete;

    /// An empty value if the key is not there.
    Value find(std::string_view key) {
        const auto found = by_key_.find(key);
        if (found == by_key_.end()) return {};
        entries_.splice(entries_.end(), entries_, found->second);
        return found->second->value;
    }

    /// Does nothing if the key is there, or if the value could never fit.
    void add(std::string key, Value value, uint64_t weight) {
        if (weight > capacity_ || by_key_.contains(key)) return;
        const auto entry = entries_.insert(entries_.end(), {std::move(key), std::move(value), weight});
        by_key_.emplace(entry->key, entry);
        for (weight_ += weight; weight_ > capacity_; entries_.pop_front()) {
            weight_ -= entries_.front().weight;
            by_key_.erase(entries_.front().key);
        }
    }

private:
    struct Entry {
        std::string key;
        Value value;
        uint64_t weight;
    };

    uint64_t capacity_;
    uint64_t weight_ = 0;
    std::list<Entry> entries_;  // the next to be evicted is first
    std::unordered_map<std::string_view, typename std::list<Entry>::iterator> by_key_;
};

}  // namespace vkserve
