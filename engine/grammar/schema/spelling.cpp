#include "engine/grammar/schema/spelling.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>

#include "engine/grammar/pattern/pattern.h"

namespace vkserve::grammar {
namespace {

constexpr uint32_t kMaxIndentSpaces = 32;
constexpr uint32_t kMaxIndentTabs = 8;

/// Nothing, a space, or one line break and its indentation.
Node add_space(Builder& builder) {
    const Node blank = builder.literal(" ");
    const Node indent = builder.choice(
        {builder.repeat(blank, 0, kMaxIndentSpaces), builder.repeat(builder.literal("\t"), 1, kMaxIndentTabs)});
    return builder.optional(builder.choice({blank, builder.sequence({builder.literal("\n"), indent})}));
}

}  // namespace

Spelling::Spelling(Builder& builder, const Notation& notation)
    : builder_(builder),
      notation_(notation),
      space_(notation.compact ? builder.sequence({}) : add_space(builder)),
      comma_(builder.sequence({builder.literal(","), space_})),
      colon_(
          builder.sequence({builder.literal(":"), builder.repeat(builder.literal(" "), 0, notation.compact ? 0 : 1)})) {
}

Node Spelling::quoted(Node content) {
    if (notation_.strings) return builder_.sequence({notation_.strings->opening, content, notation_.strings->closing});
    const Node quote = builder_.literal("\"");
    return builder_.sequence({quote, content, quote});
}

Node Spelling::string(const TextAutomaton* texts, Count length) {
    if (texts != nullptr) builder_.budget().spend(16 * texts->states() + texts->table.size());
    if (!notation_.strings) {
        if (texts == nullptr) return quoted(builder_.repeat(json_character(CodeSet::all()), length.least, length.most));
        return quoted(builder_.text(*texts, length, [&](const CodeSet& set) { return json_character(set); }));
    }
    // The markers come from a template, so a plain string costs the request nothing.
    if (!raw_texts_) {
        std::vector<std::u32string> markers;
        for (const std::string& marker : notation_.strings->forbidden) markers.push_back(code_points(marker));
        Budget own(kMaxBuildWork, "the markers are too long");
        raw_texts_ = free_of(markers, own);
    }
    const TextAutomaton allowed = texts != nullptr ? intersect(*texts, *raw_texts_, builder_.budget()) : *raw_texts_;
    return quoted(builder_.text(allowed, length, [&](const CodeSet& set) { return plain_character(set); }));
}

Node Spelling::string(std::string_view text) {
    if (!notation_.strings) return builder_.literal(dump_json(text));
    const auto is_within = [&](const std::string& marker) { return text.find(marker) != std::string_view::npos; };
    if (std::ranges::any_of(notation_.strings->forbidden, is_within)) return builder_.choice({});
    return quoted(builder_.literal(text));
}

Node Spelling::key(const TextAutomaton& texts, Count length) {
    if (!notation_.bare_keys) return string(&texts, length);
    Budget own(kMaxBuildWork, "");
    const TextAutomaton words = compile_pattern(R"(^[\w$@.\u00C0-\uFFFF-]+$)", own);
    const bool is_free = texts.states() == 1 && texts.symbols.size() == 1 && texts.table[0] == 0;
    return builder_.text(is_free ? words : intersect(texts, words, builder_.budget()), length,
                         [&](const CodeSet& set) { return plain_character(set); });
}

Node Spelling::key(std::string_view name) { return notation_.bare_keys ? builder_.literal(name) : string(name); }

Node Spelling::value(const Json& value) {
    builder_.budget().spend(8);
    if (value.is_string()) return string(value.get_ref<const std::string&>());
    if (!value.is_structured()) return builder_.literal(dump_json(value));
    std::vector<Node> parts;
    if (value.is_array()) {
        for (const Json& item : value) parts.push_back(entry(this->value(item), parts.empty()));
        return array(builder_.sequence(parts));
    }
    std::vector<std::string_view> names;
    std::map<std::string_view, const Json*> members;
    for (const auto& [name, part] : value.get_ref<const Json::object_t&>()) members[names.emplace_back(name)] = &part;
    order_names(names);
    for (const std::string_view name : names) {
        parts.push_back(entry(member(key(name), this->value(*members[name])), parts.empty()));
    }
    return object(builder_.sequence(parts));
}

Node Spelling::entries(Node content, Count count, size_t before) {
    if (before > 0 || count.most == 0) return builder_.repeat(entry(content, false), count.least, count.most);
    const Node some = builder_.sequence({entry(content, true), entries(content, count.after(1), 1)});
    return count.least == 0 ? builder_.optional(some) : some;
}

Node Spelling::array(Node entries) {
    return builder_.sequence({builder_.literal("["), entries, space_, builder_.literal("]")});
}

Node Spelling::object(Node entries) {
    return builder_.sequence({builder_.literal("{"), entries, space_, builder_.literal("}")});
}

/// As Jinja's dictsort does, which ignores case.
void Spelling::order_names(std::vector<std::string_view>& names) const {
    if (!notation_.sorted_keys) return;
    const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
    std::ranges::stable_sort(names, [&](std::string_view a, std::string_view b) {
        return std::ranges::lexicographical_compare(a, b, {}, lower, lower);
    });
}

/// Bit n of `values` allows the digit for n, in either case.
Node Spelling::hex_digit(uint32_t values) {
    std::u32string digits;
    for (char32_t value = 0; value < 16; ++value) {
        if ((values >> value & 1) != 0) digits += {U"0123456789abcdef"[value], U"0123456789ABCDEF"[value]};
    }
    return plain_character(CodeSet::of(digits));
}

/// What follows \u for any character from U+0080 on. Surrogates come only in pairs.
Node Spelling::escape_beyond_ascii() {
    const Node any = hex_digit(0xFFFF);
    const Node zero = hex_digit(0x0001);
    const Node nonzero = hex_digit(0xFFFE);
    const Node d = hex_digit(0x2000);
    const Node low_half = builder_.sequence({builder_.literal("\\u"), d, hex_digit(0xF000), any, any});
    return builder_.choice(
        {builder_.sequence({zero, zero, hex_digit(0xFF00), any}), builder_.sequence({zero, nonzero, any, any}),
         builder_.sequence({hex_digit(0xDFFE), any, any, any}), builder_.sequence({d, hex_digit(0x00FF), any, any}),
         builder_.sequence({d, hex_digit(0x0F00), any, any, low_half})});
}

/// Characters beyond ASCII can be escaped where all of them are allowed, and are otherwise written plainly.
Node Spelling::json_character(const CodeSet& set) {
    if (const auto known = json_characters_.find(set); known != json_characters_.end()) return known->second;
    constexpr std::u32string_view kEscaped = U"\"\\/\b\f\n\r\t";
    constexpr std::u32string_view kLetters = U"\"\\/bfnrt";
    const Node plain = plain_character(set & ~(CodeSet::range(0, 0x1F) | CodeSet::of(U"\"\\")));
    const bool takes_all_others = (~set & CodeSet::range(0x80, kLastCode)).empty();

    std::vector<Node> codes;
    if (takes_all_others) codes.push_back(escape_beyond_ascii());
    for (char32_t high = 0; high < (takes_all_others ? 8 : 2); ++high) {
        uint32_t lows = 0;
        for (char32_t low = 0; low < 16; ++low) lows |= set.contains(high * 16 + low) ? 1U << low : 0;
        if (lows == 0) continue;
        codes.push_back(builder_.sequence({builder_.literal(fmt::format("00{}", uint32_t{high})), hex_digit(lows)}));
    }
    std::u32string letters;
    for (size_t i = 0; i < kEscaped.size(); ++i) {
        if (set.contains(kEscaped[i])) letters += kLetters[i];
    }
    if (letters.empty() && codes.empty()) return json_characters_[set] = plain;
    const Node code = builder_.sequence({builder_.literal("u"), builder_.choice(codes)});
    const Node escape = builder_.choice({plain_character(CodeSet::of(letters)), code});
    return json_characters_[set] = builder_.choice({plain, builder_.sequence({builder_.literal("\\"), escape})});
}

}  // namespace vkserve::grammar
