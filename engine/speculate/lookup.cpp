#include "engine/speculate/lookup.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace vkserve::speculate {
namespace {

constexpr uint32_t kVisitedPlaces = 32;  // of each index, which bounds a search whatever the text
constexpr uint32_t kLongMatch = 16;      // is followed without looking for a better one

uint32_t hash_of(std::span<const Token> key) {
    uint64_t hash = 0;
    for (const Token token : key) hash = (hash + static_cast<uint32_t>(token) + 1) * 0x9e3779b97f4a7c15;
    return static_cast<uint32_t>(hash >> 32);
}

/// How many tokens before `place` agree with the text's last ones.
uint32_t agreement(std::span<const Token> text, uint32_t place) {
    const uint32_t most = std::min(place, kLongestMatch);
    uint32_t count = 0;
    while (count < most && text[place - 1 - count] == text[text.size() - 1 - count]) ++count;
    return count;
}

}  // namespace

uint32_t Lookup::Index::extend(std::span<const Token> text) {
    if (text.size() >= latest_.size()) {
        latest_.assign(2 * std::bit_ceil(text.size() + 1), 0);
        earlier_.clear();
    }
    for (auto place = static_cast<uint32_t>(earlier_.size()); place <= text.size(); ++place) {
        if (place < key_tokens_) {
            earlier_.push_back(0);
            continue;
        }
        const uint32_t hash = hash_of(text.first(place).last(key_tokens_));
        earlier_.push_back(std::exchange(latest_[hash & (latest_.size() - 1)], place));
    }
    return earlier_.back();
}

void Lookup::follow(std::span<const Token> text, const Listener& listener) {
    if (length_ == 0) {
        length_ = static_cast<uint32_t>(text.size());
        search(text);
    }
    while (length_ < text.size()) {
        const bool was_right = matched_ > 0 && text[source_] == text[length_];
        if (matched_ > 0) listener(matched_, was_right);
        if (matched_ >= kLongMatch) anchor_ = source_;
        ++length_;
        ++source_;
        matched_ = was_right ? std::min(matched_ + 1, kLongestMatch) : 0;
        if (matched_ < kLongMatch) search(text.first(length_));
    }
}

// Of equal matches, the nearest to the anchor wins: after an edit, a copy mostly goes on near where it stopped.
void Lookup::search(std::span<const Token> text) {
    const auto distance = [this](uint32_t place) {
        return std::abs(int64_t{place} - (anchor_ > 0 ? anchor_ : length_));
    };
    for (Index* index : {&phrases_, &pairs_}) {
        uint32_t place = index->extend(text);
        for (uint32_t visited = 0; place > 0 && visited < kVisitedPlaces; ++visited, place = index->before(place)) {
            const uint32_t agreed = agreement(text, place);
            if (agreed < std::max(matched_, kShortestMatch)) continue;
            if (agreed > matched_ || distance(place) < distance(source_)) source_ = place;
            matched_ = agreed;
        }
    }
}

std::vector<Token> Lookup::draft(std::span<const Token> text, uint32_t count) const {
    std::vector<Token> tokens;
    for (size_t place = source_; matched_ > 0 && tokens.size() < count; ++place) {
        const Token token = place < text.size() ? text[place] : tokens[place - text.size()];
        tokens.push_back(token);
    }
    return tokens;
}

}  // namespace vkserve::speculate
