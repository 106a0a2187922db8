#include "engine/grammar/code_set.h"

#include <algorithm>
#include <map>

#include "engine/base/utf8.h"

namespace vkserve::grammar {
namespace {

constexpr CodeRange kSurrogates{0xD800, 0xDFFF};

}  // namespace

CodeSet::CodeSet(std::vector<CodeRange> ranges) {
    const auto append = [&](char32_t first, char32_t last) {
        if (first > last) return;
        if (!ranges_.empty() && first <= ranges_.back().last + 1) {
            ranges_.back().last = std::max(ranges_.back().last, last);
        } else {
            ranges_.push_back({first, last});
        }
    };
    std::ranges::sort(ranges);
    for (const CodeRange range : ranges) append(range.first, std::min<char32_t>(range.last, kSurrogates.first - 1));
    for (const CodeRange range : ranges) {
        append(std::max<char32_t>(range.first, kSurrogates.last + 1), std::min(range.last, kLastCode));
    }
}

CodeSet CodeSet::of(std::u32string_view characters) {
    std::vector<CodeRange> ranges;
    for (const char32_t code : characters) ranges.push_back({code, code});
    return CodeSet(std::move(ranges));
}

bool CodeSet::touches(CodeRange range) const {
    const auto found = std::ranges::lower_bound(ranges_, range.first, {}, &CodeRange::last);
    return found != ranges_.end() && found->first <= range.last;
}

bool CodeSet::covers(CodeRange range) const {
    const auto found = std::ranges::lower_bound(ranges_, range.last, {}, &CodeRange::last);
    return found != ranges_.end() && found->first <= range.first;
}

CodeSet CodeSet::operator~() const {
    std::vector<CodeRange> gaps;
    char32_t next = 0;
    for (const CodeRange range : ranges_) {
        if (range.first > next) gaps.push_back({next, range.first - 1});
        next = range.last + 1;
    }
    gaps.push_back({next, kLastCode});
    return CodeSet(std::move(gaps));
}

CodeSet CodeSet::operator|(const CodeSet& other) const {
    std::vector<CodeRange> both = ranges_;
    both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
    return CodeSet(std::move(both));
}

std::vector<CodeSet> partition(const std::vector<CodeSet>& sets, Budget& budget) {
    std::vector<char32_t> cuts{0, kSurrogates.first, kSurrogates.last + 1, kLastCode + 1};
    for (const CodeSet& set : sets) {
        budget.spend(4 * set.ranges().size());
        for (const CodeRange range : set.ranges()) cuts.insert(cuts.end(), {range.first, range.last + 1});
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());

    // Each set renames the classes of the intervals that it covers.
    std::vector<size_t> class_of(cuts.size() - 1);
    size_t names = 0;
    for (const CodeSet& set : sets) {
        std::map<size_t, size_t> renamed;
        for (const CodeRange range : set.ranges()) {
            for (auto i = std::ranges::lower_bound(cuts, range.first) - cuts.begin(); cuts[i] <= range.last; ++i) {
                budget.spend(1);
                class_of[i] = renamed.try_emplace(class_of[i], ++names).first->second;
            }
        }
    }

    std::map<size_t, std::vector<CodeRange>> members;
    for (size_t i = 0; i < class_of.size(); ++i) {
        if (cuts[i] != kSurrogates.first) members[class_of[i]].push_back({cuts[i], cuts[i + 1] - 1});
    }
    std::vector<CodeSet> classes;
    classes.reserve(members.size());
    for (auto& [name, ranges] : members) classes.emplace_back(std::move(ranges));
    return classes;
}

std::u32string code_points(std::string_view text) {
    std::u32string codes;
    for (std::string_view rest = text; !rest.empty();) {
        const Utf8Character character = first_character(rest);
        if (character.size == 0) fail("'{}' is not valid UTF-8", printable(text));
        codes += character.code;
        rest.remove_prefix(character.size);
    }
    return codes;
}

}  // namespace vkserve::grammar
