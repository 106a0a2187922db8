// The methods of strings, lists and dicts.

#include <algorithm>

#include "engine/base/error.h"
#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/printing.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {
namespace {

template <Text (*Transform)(const Text&)>
Value string_transform(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return Transform(self.text());
}

template <Side Where>
Value string_strip(const Value& self, const Arguments& arguments) {
    const auto [chars] = arguments.bind("chars");
    return strip(self.text(), Where, chars.optional_text());
}

template <Side Where>
Value string_split(const Value& self, const Arguments& arguments) {
    const auto [separator, limit] = arguments.bind("sep", "maxsplit");
    return make_list(split(self.text(), separator.optional_text(), limit.integer_or(-1), Where));
}

Value string_splitlines(const Value& self, const Arguments& arguments) {
    const auto [keep_ends] = arguments.bind("keepends");
    return make_list(split_lines(self.text(), keep_ends.is_true()));
}

template <Side Where>
Value string_partition(const Value& self, const Arguments& arguments) {
    const auto [separator] = arguments.bind("sep");
    const Text text = self.text();
    const Items parts = split(text, separator->text(), 1, Where);
    if (parts.size() == 1)
        return make_tuple(Where == Side::kLeft ? Items{text, Text(), Text()} : Items{Text(), Text(), text});
    // The middle is cut from the text, since the separator may have another origin.
    return make_tuple({parts[0], text.slice(parts[0].text().size(), text.size() - parts[1].text().size()), parts[1]});
}

template <Side Where>
bool has_affix(const Text& text, const Text& affix) {
    spend_on_bytes(affix.size());
    return Where == Side::kLeft ? text.view().starts_with(affix.view()) : text.view().ends_with(affix.view());
}

/// The part of a string that a search looks at.
Text window(const Value& self, const Argument& start, const Argument& end) {
    return get_slice(self, start.value_or(None{}), end.value_or(None{}), None{}).text();
}

template <Side Where>
Value string_has_affix(const Value& self, const Arguments& arguments) {
    const auto [affix, start, end] = arguments.bind("affix", "start", "end");
    const Text text = window(self, start, end);
    if (!affix->is<List*>()) return has_affix<Where>(text, affix->text());
    return std::ranges::any_of(iterate(*affix), [&](const Value& each) { return has_affix<Where>(text, each.text()); });
}

template <Side Where>
Value string_remove_affix(const Value& self, const Arguments& arguments) {
    const auto [affix] = arguments.bind("affix");
    const Text text = self.text();
    const size_t size = has_affix<Where>(text, affix->text()) ? affix->text().size() : 0;
    return Where == Side::kLeft ? text.from(size) : text.slice(0, text.size() - size);
}

template <Side Where, bool Required>
Value string_find(const Value& self, const Arguments& arguments) {
    const auto [part, start, end] = arguments.bind("sub", "start", "end");
    const std::string_view text = window(self, start, end).view();
    const std::string_view wanted = part->text().view();
    const size_t found = Where == Side::kLeft ? find_first(text, wanted) : find_last(text, wanted);
    const std::string_view whole = self.text().view();
    if (found != kNotFound) return count_characters(whole.substr(0, text.data() - whole.data() + found));
    if (Required) fail("the substring was not found");
    return -1;
}

Value string_count(const Value& self, const Arguments& arguments) {
    const auto [part, start, end] = arguments.bind("sub", "start", "end");
    const Text text = window(self, start, end);
    return part->text().empty() ? length(text) + 1 : split(text, part->text()).size() - 1;
}

Value string_replace(const Value& self, const Arguments& arguments) {
    const auto [from, to, count] = arguments.bind("old", "new", "count");
    return replace(self.text(), from->text(), to->text(), count.integer_or(-1));
}

Value string_join(const Value& self, const Arguments& arguments) {
    const auto [items] = arguments.bind("iterable");
    return join(self.text(), iterate(*items));
}

Value string_format(const Value& self, const Arguments& arguments) {
    return format_with_braces(self.text(), arguments);
}

template <Side Where>
Value string_pad(const Value& self, const Arguments& arguments) {
    const auto [width, fill] = arguments.bind("width", "fillchar");
    return pad(self.text(), width->integer(), Where, fill.value_or(Text(" ")).text());
}

Value string_zfill(const Value& self, const Arguments& arguments) {
    const auto [width] = arguments.bind("width");
    const Text text = self.text();
    const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
    Text result = text.slice(0, sign);
    return result += pad(text.from(sign), std::max<int64_t>(width->integer(), 0) - sign, Side::kLeft, Text("0"));
}

bool any_character(char32_t /*code*/) { return true; }

/// Some characters are `Relevant`, and all of those pass `Test`.
template <bool (*Test)(char32_t), bool (*Relevant)(char32_t) = any_character>
Value string_is(const Value& self, const Arguments& arguments) {
    arguments.bind();
    bool some = false;
    bool all = true;
    for_each_character(self.text(), [&](char32_t code, const Text&) {
        some = some || Relevant(code);
        all = all && (!Relevant(code) || Test(code));
    });
    return some && all;
}

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", string_transform<capitalize>},
    {"center", string_pad<Side::kBoth>},
    {"count", string_count},
    {"endswith", string_has_affix<Side::kRight>},
    {"find", string_find<Side::kLeft, false>},
    {"format", string_format},
    {"index", string_find<Side::kLeft, true>},
    {"isalnum", string_is<is_alphanumeric>},
    {"isalpha", string_is<is_letter>},
    {"isdigit", string_is<is_digit>},
    {"islower", string_is<is_lower, is_cased>},
    {"isspace", string_is<is_space>},
    {"isupper", string_is<is_upper, is_cased>},
    {"join", string_join},
    {"ljust", string_pad<Side::kRight>},
    {"lower", string_transform<lower>},
    {"lstrip", string_strip<Side::kLeft>},
    {"partition", string_partition<Side::kLeft>},
    {"removeprefix", string_remove_affix<Side::kLeft>},
    {"removesuffix", string_remove_affix<Side::kRight>},
    {"replace", string_replace},
    {"rfind", string_find<Side::kRight, false>},
    {"rindex", string_find<Side::kRight, true>},
    {"rjust", string_pad<Side::kLeft>},
    {"rpartition", string_partition<Side::kRight>},
    {"rsplit", string_split<Side::kRight>},
    {"rstrip", string_strip<Side::kRight>},
    {"split", string_split<Side::kLeft>},
    {"splitlines", string_splitlines},
    {"startswith", string_has_affix<Side::kLeft>},
    {"strip", string_strip<Side::kBoth>},
    {"title", string_transform<title>},
    {"upper", string_transform<upper>},
    {"zfill", string_zfill},
};

Items& items_of(const Value& self) { return self.get<List*>()->items; }

Value list_count(const Value& self, const Arguments& arguments) {
    const Value wanted = *arguments.bind("value")[0];
    return std::ranges::count_if(items_of(self), [&](const Value& item) { return equals(item, wanted); });
}

Value list_index(const Value& self, const Arguments& arguments) {
    const Value wanted = *arguments.bind("value")[0];
    const Items items = items_of(self);
    const Value* found = std::ranges::find_if(items, [&](const Value& item) { return equals(item, wanted); });
    if (found == items.end()) fail("the value is not in the list");
    return found - items.begin();
}

Value list_append(const Value& self, const Arguments& arguments) {
    const auto [item] = arguments.bind("object");
    items_of(self).push_back(*item);
    return None{};
}

Value list_extend(const Value& self, const Arguments& arguments) {
    const auto [more] = arguments.bind("iterable");
    items_of(self) += iterate(*more);
    return None{};
}

Value list_insert(const Value& self, const Arguments& arguments) {
    const auto [index, item] = arguments.bind("index", "object");
    const Items after = iterate(get_slice(self, *index, None{}, None{}));
    Items& items = items_of(self);
    items = items.slice(0, items.size() - after.size());
    items.push_back(*item);
    items += after;
    return None{};
}

Value list_pop(const Value& self, const Arguments& arguments) {
    const auto [index] = arguments.bind("index");
    const Items items = items_of(self);
    int64_t position = index.integer_or(-1);
    if (position < 0) position += std::ssize(items);
    if (position < 0 || position >= std::ssize(items)) fail("there is no such item to pop");
    const Items after = items.slice(position + 1, items.size());
    items_of(self) = position == 0 ? after : items.slice(0, position) += after;
    return items[position];
}

Value list_remove(const Value& self, const Arguments& arguments) {
    list_pop(self, {{list_index(self, arguments)}});
    return None{};
}

Value list_copy(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return make_list(items_of(self));
}

constexpr NamedBuiltin kTupleMethods[] = {{"count", list_count}, {"index", list_index}};

constexpr NamedBuiltin kListMethods[] = {
    {"append", list_append}, {"copy", list_copy},     {"count", list_count}, {"extend", list_extend},
    {"index", list_index},   {"insert", list_insert}, {"pop", list_pop},     {"remove", list_remove},
};

Value dict_get(const Value& self, const Arguments& arguments) {
    const auto [key, otherwise] = arguments.bind("key", "default");
    const Value* found = self.dict().find(*key);
    return found != nullptr ? *found : otherwise.value_or(None{});
}

template <List::Kind Kind>
Value dict_view(const Value& self, const Arguments& arguments) {
    arguments.bind();
    if (Kind == List::Kind::kItems) return make_list(self.dict().pairs(), Kind);
    Items items;
    for (const auto& [key, value] : self.dict().entries()) items.push_back(Kind == List::Kind::kKeys ? key : value);
    return make_list(items, Kind);
}

Value dict_update(const Value& self, const Arguments& arguments) {
    update(self.dict(), arguments);
    return None{};
}

Value dict_copy(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return find_global("dict")({}, {{self}});
}

Value dict_pop(const Value& self, const Arguments& arguments) {
    const auto [key, otherwise] = arguments.bind("key", "default");
    if (otherwise.value == nullptr && self.dict().find(*key) == nullptr) fail("there is no such key to pop");
    const Value value = dict_get(self, arguments);
    self.dict().erase(*key);
    return value;
}

Value dict_setdefault(const Value& self, const Arguments& arguments) {
    const auto [key, otherwise] = arguments.bind("key", "default");
    const Value value = dict_get(self, arguments);
    self.dict().set(*key, value);
    return value;
}

constexpr NamedBuiltin kDictMethods[] = {
    {"copy", dict_copy},
    {"get", dict_get},
    {"items", dict_view<List::Kind::kItems>},
    {"keys", dict_view<List::Kind::kKeys>},
    {"pop", dict_pop},
    {"setdefault", dict_setdefault},
    {"update", dict_update},
    {"values", dict_view<List::Kind::kValues>},
};

}  // namespace

Builtin find_method(const Value& self, std::string_view name) {
    if (self.is<Dict*>()) return find_named<Builtin>(kDictMethods, name);
    if (self.is<Text>()) return find_named<Builtin>(kStringMethods, name);
    const auto* list = self.get<List*>();
    if (list == nullptr || !list->has_indices()) return nullptr;
    if (list->kind == List::Kind::kTuple) return find_named<Builtin>(kTupleMethods, name);
    return find_named<Builtin>(kListMethods, name);
}

}  // namespace vkserve::jinja
