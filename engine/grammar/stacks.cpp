#include "engine/grammar/stacks.h"

#include <algorithm>
#include <tuple>

namespace vkserve::grammar {
namespace {

uint32_t hash_of(std::span<const uint32_t> words) {
    uint64_t hash = 0;
    for (const uint32_t word : words) hash = (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15;
    return hash >> 32;
}

}  // namespace

Stacks::Stacks(const Grammar& grammar, uint32_t reach) : grammar_(grammar), reach_(reach), slots_(1024) {
    entries_.push_back({.frame = {.rule = kUnion}, .relaxed = kDead});
    entries_.push_back({.frame = {.rule = kUnion - 1}, .relaxed = kFinished});
}

template <typename Equals>
StackId Stacks::find(uint32_t hash, const Equals& equals) const {
    for (size_t slot = hash;; ++slot) {
        const StackId stack = slots_[slot & (slots_.size() - 1)];
        if (stack == kDead || (entries_[stack].hash == hash && equals(stack))) return stack;
    }
}

void Stacks::place(StackId stack) {
    size_t slot = entries_[stack].hash;
    while (slots_[slot & (slots_.size() - 1)] != kDead) ++slot;
    slots_[slot & (slots_.size() - 1)] = stack;
}

/// An entry whose `relaxed` is kDead is its own relaxed form.
StackId Stacks::insert(const Entry& entry) {
    const StackId stack = entries_.size();
    entries_.push_back(entry);
    if (entry.relaxed == kDead) entries_.back().relaxed = stack;
    if (2 * entries_.size() > slots_.size()) {
        slots_.assign(2 * slots_.size(), kDead);
        for (StackId earlier = kFinished + 1; earlier < stack; ++earlier) place(earlier);
    }
    place(stack);
    return stack;
}

StackId Stacks::push(const Frame& frame) {
    const uint32_t hash =
        hash_of(std::array{frame.rule, frame.place, frame.count.least, frame.count.most, frame.below});
    if (const StackId known = find(hash, [&](StackId stack) { return top(stack) == frame; })) return known;

    const Rule& rule = grammar_.rules[frame.rule];
    const uint64_t excess = rule.kind == RuleKind::kWalk ? grammar_.walks[rule.detail].greatest_excess : 0;
    Frame loose = frame;
    loose.below = relaxed(frame.below);
    if (frame.count.most > excess + frame.count.least + reach_) loose.count.most = kUnbounded;
    return insert({frame, hash, loose == frame ? kDead : push(loose)});
}

StackId Stacks::unite(std::vector<StackId>& stacks, Budget& budget) {
    if (stacks.size() == 1) return stacks[0];
    for (size_t i = 0, given = stacks.size(); i < given; ++i) {
        if (!is_union(stacks[i])) continue;
        const auto more = members(stacks[i]);
        budget.spend(more.size());
        stacks.insert(stacks.end(), more.begin(), more.end());
    }
    std::erase_if(stacks, [&](StackId stack) { return is_union(stack); });
    budget.spend(2 * stacks.size());

    // Of frames that differ only in their upper bound, the one with the greatest takes all that the others take.
    const auto kind = [&](StackId stack) {
        const Frame& frame = top(stack);
        return std::tuple(frame.rule, frame.place, frame.below, frame.count.least);
    };
    std::ranges::sort(stacks, {}, [&](StackId stack) { return std::pair(kind(stack), ~top(stack).count.most); });
    stacks.erase(std::ranges::unique(stacks, {}, kind).begin(), stacks.end());
    if (stacks.size() <= 1) return stacks.empty() ? kDead : stacks[0];

    const uint32_t hash = hash_of(stacks);
    const auto equals = [&](StackId stack) { return is_union(stack) && std::ranges::equal(members(stack), stacks); };
    if (const StackId known = find(hash, equals)) return known;

    std::vector<StackId> loose = stacks;
    for (StackId& stack : loose) stack = relaxed(stack);
    const StackId relaxed_union = loose == stacks ? kDead : unite(loose, budget);
    const Frame span{kUnion, static_cast<uint32_t>(members_.size()), {.least = static_cast<uint32_t>(stacks.size())}};
    members_.insert(members_.end(), stacks.begin(), stacks.end());
    return insert({span, hash, relaxed_union});
}

StackId Stacks::import(const Stacks& other, StackId stack, Budget& budget) {
    std::vector<bool> needed(stack + 1);
    needed[stack] = true;
    for (StackId old = stack; old > kFinished; --old) {
        if (!needed[old]) continue;
        needed[other.top(old).below] = true;
        for (const StackId member : other.members(old)) needed[member] = true;
    }
    std::vector<StackId> renamed(std::max(stack, kFinished) + 1);
    renamed[kFinished] = kFinished;
    for (StackId old = kFinished + 1; old <= stack; ++old) {
        if (!needed[old]) continue;
        if (other.is_union(old)) {
            std::vector<StackId> copies;
            for (const StackId member : other.members(old)) copies.push_back(renamed[member]);
            renamed[old] = unite(copies, budget);
        } else {
            Frame frame = other.top(old);
            frame.below = renamed[frame.below];
            renamed[old] = push(frame);
        }
    }
    return renamed[stack];
}

std::span<const StackId> Stacks::members(StackId stack) const {
    if (!is_union(stack)) return {};
    return std::span(members_).subspan(top(stack).place, top(stack).count.least);
}

size_t Stacks::bytes() const {
    return entries_.size() * sizeof(Entry) + (members_.size() + slots_.size()) * sizeof(StackId);
}

}  // namespace vkserve::grammar
