#include <charconv>
#include <map>
#include <optional>

#include "engine/base/utf8.h"
#include "engine/grammar/pattern/syntax.h"

namespace vkserve::grammar {
namespace {

using Kind = Expression::Kind;

CodeSet digits() { return CodeSet::range('0', '9'); }
CodeSet word_characters() { return CodeSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}); }
CodeSet line_ends() { return CodeSet::of(U"\n\r\u2028\u2029"); }
CodeSet spaces() {
    return line_ends() | CodeSet::of(U"\t\v\f \u00A0\u1680\u202F\u205F\u3000\uFEFF") | CodeSet::range(0x2000, 0x200A);
}

class PatternParser {
public:
    PatternParser(std::string_view pattern, Budget& budget) : rest_(pattern), budget_(budget) {}

    PatternSyntax parse() {
        PatternSyntax syntax{.root = alternatives(0)};
        if (!rest_.empty()) fail("a ) closes nothing");
        syntax.sets.resize(sets_.size());
        for (const auto& [set, index] : sets_) syntax.sets[index] = set;
        return syntax;
    }

private:
    bool take(std::string_view word) {
        if (!rest_.starts_with(word)) return false;
        rest_.remove_prefix(word.size());
        return true;
    }

    std::string_view take_until(char end) {
        const size_t length = rest_.find(end);
        if (length == std::string_view::npos) fail("a {} is missing", end);
        const std::string_view taken = rest_.substr(0, length);
        rest_.remove_prefix(length + 1);
        return taken;
    }

    char32_t take_character() {
        const Utf8Character next = first_character(rest_);
        if (next.size == 0) fail("it ends too early, or is not UTF-8");
        rest_.remove_prefix(next.size);
        return next.code;
    }

    Expression one_of(CodeSet set) {
        budget_.spend(4 + set.ranges().size());
        return {.kind = Kind::kCharacter, .set = sets_.try_emplace(std::move(set), sets_.size()).first->second};
    }

    Expression alternatives(size_t depth) {
        if (depth > kMaxNesting) fail("groups are nested more than {} deep", kMaxNesting);
        Expression choice{Kind::kChoice};
        do {
            Expression sequence{Kind::kSequence};
            while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') sequence.parts.push_back(repeated(depth));
            choice.parts.push_back(std::move(sequence));
        } while (take("|"));
        return choice;
    }

    Expression repeated(size_t depth) {
        if (quantifier()) fail("a quantifier has nothing to repeat");
        Expression part = atom(depth);
        const std::optional<Count> count = quantifier();
        if (!count) return part;
        take("?");  // a lazy quantifier finds a match in the same texts
        Expression repeat{.kind = Kind::kRepeat, .count = *count};
        repeat.parts.push_back(std::move(part));
        return repeat;
    }

    std::optional<uint32_t> decimal() {
        uint32_t value = kUnbounded - 1;  // stays if the number is too large
        const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
        if (end == rest_.data()) return {};
        rest_.remove_prefix(end - rest_.data());
        return value;
    }

    /// A brace that starts no quantifier stands for itself.
    std::optional<Count> quantifier() {
        if (take("*")) return Count{};
        if (take("+")) return Count{.least = 1};
        if (take("?")) return Count{.most = 1};
        const std::string_view start = rest_;
        if (!take("{")) return {};
        if (rest_.starts_with(",")) fail("{{,n}} means different things to different validators: write {{0,n}}");
        if (const std::optional<uint32_t> least = decimal()) {
            const Count count{*least, take(",") ? decimal().value_or(kUnbounded) : *least};
            if (take("}")) {
                if (count.empty()) fail("a quantifier counts backwards");
                return count;
            }
        }
        rest_ = start;
        return {};
    }

    Expression atom(size_t depth) {
        // Schemas from Python and Rust have \A, \Z and \z.
        if (take("^") || take("\\A")) return {Kind::kStart};
        if (take("$") || take("\\Z") || take("\\z")) return {Kind::kEnd};
        if (take(".")) return one_of(~line_ends());
        if (take("[")) return one_of(character_class());
        if (take("(")) return group(depth);
        if (rest_.starts_with("\\b")) fail("\\b is not supported");
        if (std::optional<CodeSet> set = class_escape()) return one_of(std::move(*set));
        const char32_t code = character();
        return one_of(CodeSet::range(code, code));
    }

    Expression group(size_t depth) {
        Expression group{Kind::kSequence};
        if (take("?=")) {
            group.kind = Kind::kAhead;
        } else if (take("?!")) {
            group.kind = Kind::kNotAhead;
        } else if (take("?<=") || take("?<!")) {
            fail("look-behind is not supported");
        } else if (take("?<") || take("?P<")) {
            take_until('>');
        } else if (!take("?:") && take("?")) {
            fail("flags and other groups that start with (? are not supported");
        }
        group.parts.push_back(alternatives(depth + 1));
        if (!take(")")) fail("a ( is never closed");
        return group;
    }

    CodeSet character_class() {
        const bool negated = take("^");
        std::vector<CodeRange> ranges;
        const auto take_escaped_class = [&] {
            const std::optional<CodeSet> set = class_escape();
            if (set) ranges.insert(ranges.end(), set->ranges().begin(), set->ranges().end());
            return set.has_value();
        };
        while (!take("]")) {
            if (rest_.empty()) fail("a [ is never closed");
            if (rest_.starts_with("[:") && rest_.find(":]") == rest_.find(']') - 1) fail("[:class:] is not supported");
            if (take_escaped_class()) continue;
            const char32_t first = character();
            ranges.push_back({first, first});
            if (rest_.starts_with("-]") || !take("-")) continue;
            if (take_escaped_class()) {
                ranges.push_back({'-', '-'});
            } else {
                ranges.back().last = character();
                if (ranges.back().last < first) fail("a range of characters runs backwards");
            }
        }
        const CodeSet set(std::move(ranges));
        return negated ? ~set : set;
    }

    std::optional<CodeSet> class_escape() {
        if (take("\\d")) return digits();
        if (take("\\D")) return ~digits();
        if (take("\\w")) return word_characters();
        if (take("\\W")) return ~word_characters();
        if (take("\\s")) return spaces();
        if (take("\\S")) return ~spaces();
        const bool negated = take("\\P{");
        if (!negated && !take("\\p{")) return {};
        const CodeSet set = unicode_property(take_until('}'));
        budget_.spend(4 * set.ranges().size());
        return negated ? ~set : set;
    }

    char32_t character() {
        if (!take("\\")) return take_character();
        if (take("u{")) return hexadecimal(take_until('}'));
        if (take("x")) return take_hexadecimal(2);
        if (take("u")) {
            const char32_t high = take_hexadecimal(4);
            if (high < 0xD800 || high > 0xDFFF) return high;
            const char32_t low = high < 0xDC00 && take("\\u") ? take_hexadecimal(4) : 0;
            if (low >= 0xDC00 && low <= 0xDFFF) return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
            if (low != 0) fail("a surrogate lacks its other half");
            return high;  // as the end of a range
        }
        const char32_t code = take_character();
        constexpr std::u32string_view kLetters = U"btnvfr";
        if (const size_t at = kLetters.find(code); at != std::u32string_view::npos) return '\b' + at;
        if (code == '0' && (rest_.empty() || !digits().contains(rest_[0]))) return 0;
        if (code == 'k' || digits().contains(code)) fail("back-references are not supported");
        if (code != '_' && word_characters().contains(code)) fail("\\{} is not supported", static_cast<char>(code));
        return code;
    }

    char32_t take_hexadecimal(size_t length) {
        const char32_t code = hexadecimal(rest_.size() < length ? "" : rest_.substr(0, length));
        rest_.remove_prefix(length);
        return code;
    }

    static char32_t hexadecimal(std::string_view text) {
        uint32_t code = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), code, 16);
        if (error != std::errc() || end != text.data() + text.size() || code > kLastCode) fail("an escape is broken");
        return code;
    }

    std::string_view rest_;
    Budget& budget_;
    std::map<CodeSet, uint32_t> sets_;
};

}  // namespace

PatternSyntax parse_pattern(std::string_view pattern, Budget& budget) {
    if (pattern.size() > kMaxPatternBytes) fail("it is longer than {} bytes", kMaxPatternBytes);
    return PatternParser(pattern, budget).parse();
}

}  // namespace vkserve::grammar
