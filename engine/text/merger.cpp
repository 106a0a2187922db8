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

bool Merger::propose(std::span<const Token> symbols, uint32_t at, std::vector<uint64_t>& proposals) {
    Link& link = links_[at];
    link.rank = MergeRule::kNever;
    if (link.next == symbols.size()) return false;
    const MergeRule& rule = table_->find(symbols[at], symbols[link.next]);
    if (rule.rank == MergeRule::kNever) return false;
    link.rank = rule.rank;
    link.merged = rule.merged;
    proposals.push_back((uint64_t{rule.rank} << 32) | at);
    return true;
}

uint64_t Merger::take_best() {
    const bool is_later = first_.empty() || (!later_.empty() && later_.front() < first_.back());
    if (is_later) std::ranges::pop_heap(later_, std::greater{});
    std::vector<uint64_t>& proposals = is_later ? later_ : first_;
    const uint64_t best = proposals.back();
    proposals.pop_back();
    return best;
}

void Merger::merge(std::vector<Token>& tokens, size_t begin) {
    const std::span<Token> symbols = std::span(tokens).subspan(begin);
    const auto size = static_cast<uint32_t>(symbols.size());
    links_.resize(size);
    for (uint32_t at = 0; at < size; ++at) {
        links_[at] = {.previous = at - 1, .next = at + 1};
        propose(symbols, at, first_);
    }
    std::ranges::sort(first_, std::greater{});

    while (!first_.empty() || !later_.empty()) {
        const uint64_t best = take_best();
        const auto rank = static_cast<uint32_t>(best >> 32);
        const auto at = static_cast<uint32_t>(best);
        Link& link = links_[at];
        if (link.rank != rank) continue;

        Link& absorbed = links_[link.next];
        absorbed.rank = MergeRule::kNever;
        symbols[at] = link.merged;
        link.next = absorbed.next;
        if (link.next < size) links_[link.next].previous = at;
        if (propose(symbols, at, later_)) std::ranges::push_heap(later_, std::greater{});
        if (at > 0 && propose(symbols, link.previous, later_)) std::ranges::push_heap(later_, std::greater{});
    }

    size_t kept = 0;
    for (uint32_t at = 0; at < size; at = links_[at].next) symbols[kept++] = symbols[at];
    tokens.resize(begin + kept);
}

}  // namespace vkserve
