// Python's two ways to fill a pattern: `%` and str.format.

#include <algorithm>
#include <cmath>
#include <string>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/printing.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {
namespace {

constexpr int kMaxFieldWidth = 10000;  // and precision

struct Field {
    Text fill{" "};
    char align = 0;  // < > ^, or 0 for the type's default
    char sign = 0;   // + or a space, to go before a number that is not negative
    bool zeros = false;
    int width = 0;
    int precision = -1;
    char type = 0;
};

/// Removes the first byte of `rest` and returns it, if it is among `choices`; otherwise returns 0.
char take_one_of(Text& rest, std::string_view choices) {
    if (rest.empty() || choices.find(rest.view()[0]) == kNotFound) return 0;
    return std::exchange(rest, rest.from(1)).view()[0];
}

/// Removes the text up to `end`, which goes too.
Text take_until(Text& rest, std::string_view end) {
    const size_t found = find_first(rest.view(), end);
    if (found == kNotFound) fail("a format lacks '{}'", end);
    return std::exchange(rest, rest.from(found + end.size())).slice(0, found);
}

int take_number(Text& rest) {
    int number = 0;
    while (const char digit = take_one_of(rest, "0123456789")) {
        number = number * 10 + (digit - '0');
        if (number > kMaxFieldWidth) fail("a number in a format is over {}", kMaxFieldWidth);
    }
    return number;
}

std::string format_number(const Value& value, const Field& field) {
    std::string pattern = "{:";
    if (field.sign != 0) pattern += field.sign;
    if (field.zeros && field.align != '<' && field.width > 0) pattern += fmt::format("0{}", field.width);
    if (std::string_view("dxXob").find(field.type) != kNotFound) {
        return fmt::format(fmt::runtime(pattern + field.type + "}"), value.integer());
    }
    pattern += fmt::format(".{}{}}}", field.precision < 0 ? 6 : field.precision, field.type);
    return fmt::format(fmt::runtime(pattern), value.number());
}

Text format_field(const Value& value, Field field) {
    if (field.type == 0 && value.is<int64_t>()) field.type = 'd';
    Text text;
    if (field.type != 0 && field.type != 's') {
        text = Text::copy_of(format_number(value, field));
    } else if (field.type == 0 && value.is<double>() && (field.precision >= 0 || field.sign != 0 || field.zeros)) {
        fail("this format for a float needs a type, such as f");
    } else {
        text = get_slice(to_text(value), None{}, field.precision < 0 ? Value(None{}) : field.precision, None{}).text();
    }
    if (field.align == '^') {  // unlike str.center, this always puts the odd one on the right
        const auto size = static_cast<int64_t>(count_characters(text.view()));
        text = pad(text, (field.width + size) / 2, Side::kLeft, field.fill);
    }
    const bool right_aligned = field.align == '>' || (field.align == 0 && value.is_number());
    return pad(text, field.width, right_aligned ? Side::kLeft : Side::kRight, field.fill);
}

/// Reads what follows a `%` and its key, and formats `value` so.
Text format_percent_field(Text& rest, Value value) {
    Field field{.align = '>'};
    while (const char flag = take_one_of(rest, "-+ 0")) {
        if (flag == '-') field.align = '<';
        if (flag == '0') field.zeros = true;
        if (flag == '+' || flag == ' ') field.sign = flag;
    }
    field.width = take_number(rest);
    if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
    field.type = take_one_of(rest, "srdixXoeEfFgG");
    if (field.type == 0) fail("unsupported format at '{}'", printable(rest.view(), 10));
    if (field.type == 'r') {
        value = to_repr(value);
        field.type = 's';
    }
    if (field.type == 'i' || field.type == 'd') {
        value = truncate_to_integer(value);
        field.type = 'd';
    }
    return format_field(value, field);
}

/// Reads what follows the colon in braces.
Field parse_brace_field(Text spec) {
    Field field;
    if (!spec.empty()) {
        const size_t fill_size = first_character(spec.view()).size;
        Text after_fill = spec.from(fill_size);
        field.align = take_one_of(after_fill, "<>^");
        if (field.align != 0) field.fill = std::exchange(spec, after_fill).slice(0, fill_size);
    }
    if (field.align == 0) field.align = take_one_of(spec, "<>^");
    field.sign = take_one_of(spec, "+ ");
    field.zeros = field.align == 0 && take_one_of(spec, "0") != 0;
    field.width = take_number(spec);
    if (take_one_of(spec, ".") != 0) field.precision = take_number(spec);
    field.type = take_one_of(spec, "sdxXobeEfFgG");
    if (!spec.empty()) fail("unsupported format at '{}'", printable(spec.view(), 10));
    return field;
}

Value select_argument(Text name, const Arguments& arguments, size_t& next_automatic) {
    if (const Value* named = arguments.find(name.view())) return *named;
    const size_t index = name.empty() ? next_automatic++ : take_number(name);
    if (!name.empty() || index >= arguments.positional.size()) fail("a format's field has no argument");
    return arguments.positional[index];
}

}  // namespace

Text format_with_percent(const Text& pattern, const Value& values) {
    const auto* list = values.get<List*>();
    const Items items = list != nullptr && list->kind == List::Kind::kTuple ? list->items : Items{values};
    size_t used = 0;
    Text result;
    Text rest = pattern;
    while (find_first(rest.view(), "%") != kNotFound) {
        result += take_until(rest, "%");
        if (rest.view().starts_with('%')) {
            result += std::exchange(rest, rest.from(1)).slice(0, 1);
        } else if (take_one_of(rest, "(") != 0) {
            const Value* value = values.dict().find(take_until(rest, ")"));
            if (value == nullptr) fail("a format's field has no argument");
            result += format_percent_field(rest, *value);
        } else {
            if (used == items.size()) fail("a format's field has no argument");
            result += format_percent_field(rest, items[used++]);
        }
    }
    if (used < items.size() && !values.is<Dict*>()) fail("a format has too many arguments");
    return result += rest;
}

Text format_with_braces(const Text& pattern, const Arguments& arguments) {
    spend_on_bytes(pattern.size());
    size_t next_automatic = 0;
    Text result;
    Text rest = pattern;
    for (size_t brace = 0; (brace = rest.view().find_first_of("{}")) != kNotFound;) {
        const Text from_brace = rest.from(brace);
        result += rest.slice(0, brace);
        rest = from_brace.from(1);
        if (take_one_of(rest, from_brace.view().substr(0, 1)) != 0) {
            result += from_brace.slice(0, 1);
            continue;
        }
        if (from_brace.view()[0] == '}') fail("a format has a single '}}'");
        Text inside = take_until(rest, "}");
        const size_t name_size = std::min(inside.view().find_first_of("!:"), inside.size());
        Value value = select_argument(inside.slice(0, name_size), arguments, next_automatic);
        inside = inside.from(name_size);
        if (take_one_of(inside, "!") != 0) value = take_one_of(inside, "rs") == 'r' ? to_repr(value) : to_text(value);
        take_one_of(inside, ":");
        result += format_field(value, parse_brace_field(inside));
    }
    return result += rest;
}

}  // namespace vkserve::jinja
