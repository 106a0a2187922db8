// The filters on strings, numbers and single values. Those on sequences are in list_filters.cpp.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string>

#include "engine/base/error.h"
#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/json_values.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/printing.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {
namespace {

template <Text (*Transform)(const Text&)>
Value on_text(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return Transform(to_text(self));
}

Text unchanged(const Text& text) { return text; }
Text mark_safe(const Text& text) { return text.with_markup(true); }

/// Unlike str.title, this starts a word only after white space, a hyphen or an opening bracket.
Text title_words(const Text& text) {
    Text result;
    bool at_start = true;
    for_each_character(text, [&](char32_t code, const Text& bytes) {
        result.append(at_start ? to_upper(code) : to_lower(code), bytes.origin_at(0));
        at_start = is_space(code) || std::string_view("-({[<").find(bytes.view()) != kNotFound;
    });
    return result;
}

Value filter_default(const Value& self, const Arguments& arguments) {
    const auto [otherwise, boolean] = arguments.bind("default_value", "boolean");
    return self.is<Undefined>() || (boolean.is_true() && !self.is_true()) ? otherwise.value_or(Text()) : self;
}

Value filter_attr(const Value& self, const Arguments& arguments) {
    const auto [name] = arguments.bind("name");
    const std::string_view wanted = name->text().view();
    return self.is<Dict*>() && find_method(self, wanted) == nullptr ? Undefined{wanted} : get_attribute(self, wanted);
}

Value filter_trim(const Value& self, const Arguments& arguments) {
    const auto [chars] = arguments.bind("chars");
    return strip(to_text(self), Side::kBoth, chars.optional_text());
}

Value filter_replace(const Value& self, const Arguments& arguments) {
    const auto [from, to, count] = arguments.bind("old", "new", "count");
    return replace(to_text(self).with_markup(false), to_text(*from), to_text(*to), count.integer_or(-1));
}

Value filter_center(const Value& self, const Arguments& arguments) {
    const auto [width] = arguments.bind("width");
    return pad(to_text(self), width.integer_or(80), Side::kBoth);
}

Text to_indentation(const Value& width) { return width.is<Text>() ? width.text() : repeat(Text(" "), width.integer()); }

Value filter_indent(const Value& self, const Arguments& arguments) {
    const auto [width, first, blank] = arguments.bind("width", "first", "blank");
    const Text indentation = to_indentation(width.value_or(4));
    Text text = self.text();
    const Items lines = split_lines(text += "\n");
    Text result = first.is_true() ? indentation : Text();
    result += lines[0].text();
    for (const Value& line : lines.slice(1, lines.size())) {
        result += "\n";
        if (line.is_true() || blank.is_true()) result += indentation;
        result += line.text();
    }
    return result;
}

Value filter_truncate(const Value& self, const Arguments& arguments) {
    const auto [size, kill_words, end, leeway] = arguments.bind("length", "killwords", "end", "leeway");
    const Text ellipsis = end.optional_text().value_or(Text("..."));
    const int64_t limit = size.integer_or(255);
    const auto ellipsis_size = static_cast<int64_t>(length(ellipsis));
    if (limit < ellipsis_size) fail("cannot truncate to less than the length of the ending");
    if (!less(add(limit, leeway.integer_or(5)), length(self))) return self;
    Text kept = get_slice(self, None{}, limit - ellipsis_size, None{}).text();
    if (!kill_words.is_true()) kept = split(kept, Text(" "), 1, Side::kRight)[0].text();
    return kept += ellipsis;
}

Value filter_wordcount(const Value& self, const Arguments& arguments) {
    arguments.bind();
    size_t words = 0;
    bool in_word = false;
    for_each_character(to_text(self), [&](char32_t code, const Text&) {
        const bool was_in_word = std::exchange(in_word, is_alphanumeric(code) || code == '_');
        if (in_word && !was_in_word) ++words;
    });
    return words;
}

Value filter_format(const Value& self, const Arguments& arguments) {
    if (!arguments.named.empty()) return format_with_percent(to_text(self), find_global("dict")({}, arguments));
    return format_with_percent(to_text(self), make_tuple(arguments.positional_items()));
}

/// The one that transformers installs, which unlike Jinja's own escapes no HTML and sorts no keys.
Value filter_tojson(const Value& self, const Arguments& arguments) {
    const auto [ascii, indent, separators, sorted] =
        arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
    JsonStyle style{.ensure_ascii = ascii.is_true(), .sort_keys = sorted.is_true()};
    if (indent.is_set()) {
        style.indent = to_indentation(*indent);
        style.item_separator = Text(",");
    }
    if (separators.is_set()) {
        const Items pair = iterate(*separators);
        if (pair.size() != 2) fail("tojson takes two separators");
        style.item_separator = pair[0].text();
        style.key_separator = pair[1].text();
    }
    return to_json(self, style);
}

Value filter_from_json(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return from_json_text(self.text());
}

/// Without the white space, plus sign and underscores that Python allows in a number.
std::string bare_digits(const Text& text) {
    spend_on_bytes(text.size());
    std::string digits(strip(text, Side::kBoth).view());
    if (digits.starts_with('+')) digits.erase(0, 1);
    if (!digits.starts_with('_') && !digits.ends_with('_')) std::erase(digits, '_');
    return digits;
}

std::optional<double> to_float(const Value& value) {
    value.require_defined();
    if (value.is_number()) return value.number();
    if (!value.is<Text>()) return {};
    const std::string digits = bare_digits(value.text());
    if (digits.empty() || digits.find_first_of("xX(") != kNotFound) return {};  // forms that only C reads
    char* end = nullptr;
    const double number = std::strtod(digits.c_str(), &end);
    return end == digits.c_str() + digits.size() ? std::optional(number) : std::nullopt;
}

Value filter_float(const Value& self, const Arguments& arguments) {
    const auto [otherwise] = arguments.bind("default");
    const std::optional<double> number = to_float(self);
    return number ? *number : otherwise.value_or(0.0);
}

std::optional<int64_t> parse_integer(const Text& text, int64_t base) {
    if (base < 2 || base > 36) fail("a base must be from 2 to 36");
    std::string digits = bare_digits(text);
    for (const auto& [prefix, radix] : {std::pair{"0b", 2}, {"0o", 8}, {"0x", 16}}) {
        if (base == radix && digits.starts_with(prefix)) digits.erase(0, 2);
    }
    int64_t number = 0;
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, number, static_cast<int>(base));
    return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

Value filter_int(const Value& self, const Arguments& arguments) {
    const auto [otherwise, base] = arguments.bind("default", "base");
    if (self.is<HugeInteger>()) return self;
    if (self.is_integer()) return self.integer();
    if (const auto whole = self.is<Text>() ? parse_integer(self.text(), base.integer_or(10)) : std::nullopt) {
        return *whole;
    }
    const std::optional<double> number = to_float(self);
    return number && std::isfinite(*number) ? truncate_to_integer(*number) : otherwise.value_or(0);
}

Value filter_abs(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return self.number() < 0 ? negate(self) : add(0, self);
}

Value filter_round(const Value& self, const Arguments& arguments) {
    const auto [precision, method] = arguments.bind("precision", "method");
    const auto places = static_cast<int>(std::clamp<int64_t>(precision.integer_or(0), -300, 300));
    const std::string_view how = method.value_or(Text("common")).text().view();
    const double scale = std::pow(10.0, places);
    if (how == "ceil") return std::ceil(self.number() * scale) / scale;
    if (how == "floor") return std::floor(self.number() * scale) / scale;
    if (how != "common") fail("the method of rounding must be common, ceil or floor");
    if (places < 0) {
        const double unit = std::pow(10.0, -places);
        const double rounded = std::nearbyint(self.number() / unit) * unit;
        return self.is_integer() ? Value(truncate_to_integer(rounded)) : rounded;
    }
    if (self.is_integer()) return self.integer();
    // Printing rounds the exact binary value, as Python does; scaling would round twice.
    return std::strtod(fmt::format("{:.{}f}", self.number(), places).c_str(), nullptr);
}

constexpr NamedBuiltin kFilters[] = {
    {"abs", filter_abs},
    {"attr", filter_attr},
    {"capitalize", on_text<capitalize>},
    {"center", filter_center},
    {"d", filter_default},
    {"default", filter_default},
    {"e", on_text<escape_html>},
    {"escape", on_text<escape_html>},
    {"float", filter_float},
    {"format", filter_format},
    {"from_json", filter_from_json},
    {"indent", filter_indent},
    {"int", filter_int},
    {"lower", on_text<lower>},
    {"replace", filter_replace},
    {"round", filter_round},
    {"safe", on_text<mark_safe>},
    {"string", on_text<unchanged>},
    {"title", on_text<title_words>},
    {"tojson", filter_tojson},
    {"trim", filter_trim},
    {"truncate", filter_truncate},
    {"upper", on_text<upper>},
    {"wordcount", filter_wordcount},
};

}  // namespace

Builtin find_filter(std::string_view name) {
    const Builtin filter = find_named<Builtin>(kFilters, name);
    return filter != nullptr ? filter : find_list_filter(name);
}

}  // namespace vkserve::jinja
