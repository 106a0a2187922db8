#include "server/chat/jinja/printing.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {
namespace {

std::string spell_number(const Value& value) {
    if (const auto* huge = value.get<HugeInteger>()) return std::to_string(huge->value);
    if (value.is_integer()) return std::to_string(value.integer());
    std::string shortest = fmt::format("{}", value.number());  // changes to an exponent where Python does
    return shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest;
}

/// Writes `text` in quotes. `escape` gives a character's replacement, or nothing if it stays.
template <typename Escape>
void write_quoted(Text& out, const Text& text, std::string_view quote, Escape escape) {
    out += quote;
    size_t written = 0;
    size_t position = 0;
    for_each_character(text, [&](char32_t code, const Text& bytes) {
        if (const std::string replacement = escape(code); !replacement.empty()) {
            out += text.slice(written, position);
            out.append(replacement, bytes.origin_at(0));
            written = position + bytes.size();
        }
        position += bytes.size();
    });
    out += text.from(written);
    out += quote;
}

/// The escapes that Python and JSON share.
std::string short_escape(char32_t code, char quote) {
    if (code == '\n') return "\\n";
    if (code == '\r') return "\\r";
    if (code == '\t') return "\\t";
    if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
    return {};
}

void write_string_repr(Text& out, const Text& text) {
    const bool only_single = text.view().find('\'') != kNotFound && text.view().find('"') == kNotFound;
    const std::string_view quote = only_single ? "\"" : "'";
    write_quoted(out, text, quote, [&](char32_t code) {
        std::string escape = short_escape(code, quote[0]);
        if (!escape.empty() || is_printable(code)) return escape;
        if (code <= 0xFF) return fmt::format("\\x{:02x}", uint32_t{code});
        return code <= 0xFFFF ? fmt::format("\\u{:04x}", uint32_t{code}) : fmt::format("\\U{:08x}", uint32_t{code});
    });
}

void write_repr(Text& out, const Value& value);

void write_list_repr(Text& out, const Value& value) {
    const List& list = *value.get<List*>();
    if (list.kind == List::Kind::kGenerator) fail("a generator cannot be printed; add `| list`");
    const bool tuple = list.kind == List::Kind::kTuple;
    if (!list.has_indices()) (out += value.type_name()) += "(";
    out += tuple ? "(" : "[";
    for (const Value& item : list.items) {
        if (&item != list.items.begin()) out += ", ";
        write_repr(out, item);
    }
    if (tuple && list.items.size() == 1) out += ",";
    out += tuple ? ")" : "]";
    if (!list.has_indices()) out += ")";
}

void write_repr(Text& out, const Value& value) {
    const Descent descent;
    if (const auto* text = value.get<Text>()) {
        write_string_repr(out, *text);
    } else if (value.is<List*>()) {
        write_list_repr(out, value);
    } else if (const auto* dict = value.get<Dict*>()) {
        out += "{";
        for (const Dict::Entry& entry : dict->entries()) {
            if (&entry != dict->entries().data()) out += ", ";
            write_repr(out, entry.first);
            out += ": ";
            write_repr(out, entry.second);
        }
        out += "}";
    } else if (value.is<bool>()) {
        out += value.is_true() ? "True" : "False";
    } else if (value.is_number()) {
        out += spell_number(value);
    } else if (value.is<Object*>()) {
        out += fmt::format("<{}>", value.type_name());
    } else {
        out += value.is<None>() ? "None" : "Undefined";
    }
}

class JsonWriter {
public:
    explicit JsonWriter(const JsonStyle& style) : style_(style) {}

    [[nodiscard]] Text result() const { return out_; }

    void write(const Value& value) {
        const Descent descent;
        if (const auto* text = value.get<Text>()) {
            write_string(*text);
        } else if (const auto* dict = value.get<Dict*>()) {
            write_dict(*dict);
        } else if (const auto* list = value.get<List*>(); list != nullptr && list->has_indices()) {
            write_container("[", "]", list->items.size(), [&](size_t index) { write(list->items[index]); });
        } else {
            out_ += spell_scalar(value);
        }
    }

private:
    static std::string spell_scalar(const Value& value) {
        if (value.is<None>()) return "null";
        if (value.is<bool>()) return value.is_true() ? "true" : "false";
        if (!value.is_number()) value.fail_as_not("something that JSON can hold");
        if (std::isnan(value.number())) return "NaN";
        if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
        return spell_number(value);
    }

    void write_string(const Text& text) {
        write_quoted(out_, text, "\"", [&](uint32_t code) -> std::string {
            if (code == '\b') return "\\b";
            if (code == '\f') return "\\f";
            std::string escape = short_escape(code, '"');
            if (!escape.empty() || (code >= ' ' && (code <= '~' || !style_.ensure_ascii))) return escape;
            if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
            return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
        });
    }

    void write_dict(const Dict& dict) {
        std::vector<const Dict::Entry*> entries;
        for (const Dict::Entry& entry : dict.entries()) entries.push_back(&entry);
        if (style_.sort_keys) std::ranges::stable_sort(entries, less, &Dict::Entry::first);
        write_container("{", "}", entries.size(), [&](size_t index) {
            const auto& [key, value] = *entries[index];
            write_string(key.is<Text>() ? key.text() : Text::copy_of(spell_scalar(key)));
            out_ += style_.key_separator;
            write(value);
        });
    }

    template <typename WriteItem>
    void write_container(std::string_view open, std::string_view close, size_t count, WriteItem write_item) {
        out_ += open;
        ++level_;
        for (size_t index = 0; index < count; ++index) {
            if (index > 0) out_ += style_.item_separator;
            break_line();
            write_item(index);
        }
        --level_;
        if (count > 0) break_line();
        out_ += close;
    }

    void break_line() {
        if (!style_.indent) return;
        out_ += "\n";
        for (size_t i = 0; i < level_ && !style_.indent->empty(); ++i) out_ += *style_.indent;
    }

    const JsonStyle& style_;
    Text out_;
    size_t level_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
    if (const auto* text = value.get<Text>()) return *text;
    return value.is<Undefined>() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
    Text out;
    write_repr(out, value);
    return out;
}

Text join(const Text& separator, Items items) {
    spend(items.size());
    Text result;
    for (const Value& item : items) {
        if (&item != items.begin()) result += separator;
        result += item.text();
    }
    return result;
}

Text to_json(const Value& value, const JsonStyle& style) {
    JsonWriter writer(style);
    writer.write(value);
    return writer.result();
}

}  // namespace vkserve::jinja
