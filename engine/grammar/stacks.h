#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/grammar/grammar.h"

namespace vkserve::grammar {

/// Names what is left to match: a frame on top of another stack, or a union of such. Equal stacks have equal names.
using StackId = uint32_t;
inline constexpr StackId kDead = 0;      // the union of nothing; every other stack can be completed
inline constexpr StackId kFinished = 1;  // nothing is left

/// The rest of one rule.
struct Frame {
    uint32_t rule = 0;
    uint32_t place = 0;  // bytes of a literal or parts of a sequence that are done; the state of a walk
    Count count;         // still to come, of a repeat or a walk
    StackId below = kDead;

    bool operator==(const Frame&) const = default;
};

/// Interns the stacks of one grammar. They share their lower parts, and a union can lie below a frame, so the stacks of
/// an ambiguous grammar do not multiply.
class Stacks {
public:
    /// `reach` is the length in bytes of the longest token.
    Stacks(const Grammar& grammar, uint32_t reach);

    StackId push(const Frame& frame);

    /// Leaves `stacks` in any state.
    StackId unite(std::vector<StackId>& stacks, Budget& budget);

    /// The same stack in this collection.
    StackId import(const Stacks& other, StackId stack, Budget& budget);

    [[nodiscard]] bool is_union(StackId stack) const { return entries_[stack].frame.rule == kUnion; }
    [[nodiscard]] std::span<const StackId> members(StackId stack) const;
    [[nodiscard]] const Frame& top(StackId stack) const { return entries_[stack].frame; }

    /// The stack without the upper bounds that no single token can reach. It allows the same tokens, and is the same
    /// all along a string with a generous maxLength.
    [[nodiscard]] StackId relaxed(StackId stack) const { return entries_[stack].relaxed; }

    [[nodiscard]] size_t size() const { return entries_.size(); }
    [[nodiscard]] size_t bytes() const;

private:
    static constexpr uint32_t kUnion = UINT32_MAX;  // for `rule`: `place` and `count.least` span a part of members_

    struct Entry {
        Frame frame;
        uint32_t hash;
        StackId relaxed;
    };

    template <typename Equals>
    StackId find(uint32_t hash, const Equals& equals) const;
    StackId insert(const Entry& entry);
    void place(StackId stack);

    const Grammar& grammar_;
    uint32_t reach_;
    std::vector<Entry> entries_;  // each refers only to earlier ones
    std::vector<StackId> members_;
    std::vector<StackId> slots_;  // a hash table, with kDead where it is free
};

}  // namespace vkserve::grammar
