#include "engine/text/merger.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace vkserve {

MergeTable::MergeTable(std::span<const MergeRule> rules) : slots_(std::bit_ceil((2 * rules.size()) + 1)) {
    for (const MergeRule& rule : rules) {
        MergeRule& kept = slots_[slot(rule.left, rule.right)];
        if (kept.rank == MergeRule::kNever) kept = rule;
    }
}

size_t MergeTable::slot(Token left, Token right) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const uint64_t pair = (uint64_t{static_cast<uint32_t>(left)} << 32) | static_cast<uint32_t>(right);
    const size_t mask = slots_.size() - 1;
    for (size_t at = ((pair * kGoldenRatio) >> 32) & mask;; at = (at + 1) & mask) {
        const MergeRule& rule = slots_[at];
        if (rule.rank == MergeRule::kNever || (rule.left == left && rule.right == right)) return at;
    }
}

void Merger::propose(std::span<const Token> symbols, uint32_t at) {
    Link& link = links_[at];
    link.rank = MergeRule::kNever;
    if (link.next == symbols.size()) return;
    const MergeRule& rule = table_->find(symbols[at], symbols[link.next]);
    if (rule.rank == MergeRule::kNever) return;
    link.rank = rule.rank;
    link.merged = rule.merged;
    proposals_.push_back((uint64_t{rule.rank} << 32) | at);
    std::ranges::push_heap(proposals_, std::greater{});
}

void Merger::merge(std::vector<Token>& tokens, size_t begin) {
    const std::span<Token> symbols = std::span(tokens).subspan(begin);
    const auto size = static_cast<uint32_t>(symbols.size());
    links_.resize(size);
    for (uint32_t at = 0; at < size; ++at) {
        links_[at] = {.previous = at - 1, .next = at + 1};
        propose(symbols, at);
    }

    while (!proposals_.empty()) {
        std::ranges::pop_heap(proposals_, std::greater{});
        const auto rank = static_cast<uint32_t>(proposals_.back() >> 32);
        const auto at = static_cast<uint32_t>(proposals_.back());
        proposals_.pop_back();
        Link& link = links_[at];
        if (link.rank != rank) continue;

        Link& absorbed = links_[link.next];
        absorbed.rank = MergeRule::kNever;
        symbols[at] = link.merged;
        link.next = absorbed.next;
        if (link.next < size) links_[link.next].previous = at;
        propose(symbols, at);
        if (at > 0) propose(symbols, link.previous);
    }

    size_t kept = 0;
    for (uint32_t at = 0; at < size; at = links_[at].next) symbols[kept++] = symbols[at];
    tokens.resize(begin + kept);
}

}  // namespace vkserve
