#pragma once

// The core of both kinds of BPE: join neighbouring symbols, the best pair first, until no pair is left.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/token.h"

namespace vkserve {

struct MergeRule {
    static constexpr uint32_t kNever = UINT32_MAX;

    Token left = 0;
    Token right = 0;
    Token merged = 0;
    uint32_t rank = kNever;  // the lowest goes first; of equals, the leftmost
};

/// A flat hash table of rules, which takes a few look-ups for every byte of text.
class MergeTable {
public:
    /// Of several rules for one pair, the first counts.
    explicit MergeTable(std::span<const MergeRule> rules);

    /// Its rank is kNever if the pair does not merge.
    [[nodiscard]] const MergeRule& find(Token left, Token right) const { return slots_[slot(left, right)]; }

private:
    [[nodiscard]] size_t slot(Token left, Token right) const;

    std::vector<MergeRule> slots_;  // a power of two of them, at least half free
};

/// Merges in O(n log n). It keeps its memory from one word to the next, so it belongs to one thread.
class Merger {
public:
    explicit Merger(const MergeTable& table) : table_(&table) {}

    /// Merges the symbols from `tokens[begin]` on, in place.
    void merge(std::vector<Token>& tokens, size_t begin);

private:
    /// A symbol's place in the list of those that are left.
    struct Link {
        uint32_t previous;
        uint32_t next;
        uint32_t rank;  // of merging with the next
        Token merged;
    };

    /// Looks up the merge of a symbol with the next, and appends it to `proposals` if there is one.
    bool propose(std::span<const Token> symbols, uint32_t at, std::vector<uint64_t>& proposals);
    uint64_t take_best();

    const MergeTable* table_;
    std::vector<Link> links_;

    // A proposal is rank << 32 | position, and is stale where the link has another rank. The first ones are sorted,
    // since a heap of millions misses the cache at every level.
    std::vector<uint64_t> first_;  // the best last
    std::vector<uint64_t> later_;  // a heap
};

}  // namespace vkserve
