#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/limits.h"

namespace vkserve::grammar {

inline constexpr char32_t kLastCode = 0x10FFFF;

struct CodeRange {
    char32_t first;
    char32_t last;

    auto operator<=>(const CodeRange&) const = default;
};

/// A set of Unicode characters. It never holds a surrogate.
class CodeSet {
public:
    CodeSet() = default;
    explicit CodeSet(std::vector<CodeRange> ranges);
    static CodeSet range(char32_t first, char32_t last) { return CodeSet(std::vector<CodeRange>{{first, last}}); }
    static CodeSet all() { return range(0, kLastCode); }
    static CodeSet of(std::u32string_view characters);

    /// In order, and neither touching nor overlapping.
    [[nodiscard]] const std::vector<CodeRange>& ranges() const { return ranges_; }
    [[nodiscard]] bool empty() const { return ranges_.empty(); }
    [[nodiscard]] char32_t first() const { return ranges_.front().first; }
    [[nodiscard]] bool contains(char32_t code) const { return touches({code, code}); }
    [[nodiscard]] bool touches(CodeRange range) const;
    [[nodiscard]] bool covers(CodeRange range) const;

    CodeSet operator~() const;
    CodeSet operator|(const CodeSet& other) const;
    CodeSet operator&(const CodeSet& other) const { return ~(~*this | ~other); }
    auto operator<=>(const CodeSet&) const = default;

private:
    std::vector<CodeRange> ranges_;
};

/// Divides all characters into the fewest classes such that each lies wholly inside or outside each set.
std::vector<CodeSet> partition(const std::vector<CodeSet>& sets, Budget& budget);

/// Fails unless the text is UTF-8.
std::u32string code_points(std::string_view text);

}  // namespace vkserve::grammar
