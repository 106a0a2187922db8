// The filters on sequences and mappings.

#include <algorithm>
#include <numeric>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/printing.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {
namespace {

/// The keys to follow for an `attribute` argument, such as "function.name" or "items.0".
Items parse_path(const Value& attribute) {
    if (attribute.is<None>()) return {};
    if (!attribute.is<Text>()) return {attribute};
    Items path;
    for (const Value& part : split(attribute.text(), Text("."))) {
        const bool is_index = part.is_true() && part.text().view().find_first_not_of("0123456789") == kNotFound;
        path.push_back(is_index ? find_filter("int")(part, {}) : part);
    }
    return path;
}

/// Follows `attribute` from each item. `otherwise`, unless it is None, stands in for what is undefined on the way.
Items pick(Items items, const Value& attribute, const Value& otherwise = None{}) {
    const Items path = parse_path(attribute);
    if (path.empty()) return items;
    Items picked;
    for (Value item : items) {
        for (const Value& key : path) {
            spend(1);
            item = get_item(item, key);
            if (item.is<Undefined>() && !otherwise.is<None>()) item = otherwise;
        }
        picked.push_back(item);
    }
    return picked;
}

/// What to compare the items by. Jinja ignores case unless it is told not to.
Items keys_of(Items items, const Value& attribute, const Argument& case_sensitive) {
    Items keys;
    for (const Value& key : pick(items, attribute)) {
        keys.push_back(key.is<Text>() && !case_sensitive.is_true() ? lower(key.text()) : key);
    }
    return keys;
}

Items sort_by(Items items, Items keys, bool descending) {
    std::vector<size_t> order(items.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, [&](size_t a, size_t b) { return less(keys[descending ? b : a], keys[descending ? a : b]); });
    Items sorted;
    for (const size_t index : order) sorted.push_back(items[index]);
    return sorted;
}

/// `map` and `select` take anything false, such as None, for an empty list.
Items iterate_if_true(const Value& value) { return value.is_true() ? iterate(value) : Items(); }

Builtin require(Builtin found, std::string_view kind, const Value& name) {
    if (found == nullptr) fail("there is no {} named '{}'", kind, printable(name.text().view()));
    return found;
}

Arguments without_first(const Arguments& arguments, size_t count) {
    spend(arguments.positional.size() + arguments.named.size());
    return {{arguments.positional.begin() + static_cast<ptrdiff_t>(count), arguments.positional.end()},
            arguments.named};
}

Value filter_length(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return length(self);
}

Value filter_list(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return make_list(iterate(self));
}

Value filter_items(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return make_generator(self.is<Undefined>() ? Items() : self.dict().pairs());
}

Value filter_first(const Value& self, const Arguments& arguments) {
    arguments.bind();
    if (self.is<Text>()) return get_item(self, 0);
    const Items items = iterate(self);
    if (items.empty()) return Undefined{};
    if (auto* list = self.get<List*>(); list != nullptr && list->kind == List::Kind::kGenerator) {
        list->items = items.slice(1, items.size());
    }
    return items[0];
}

Value filter_last(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return get_item(self.is<Text>() ? self : make_list(iterate(self)), -1);
}

Value filter_reverse(const Value& self, const Arguments& arguments) {
    arguments.bind();
    if (self.is<Text>()) return get_slice(self, None{}, None{}, -1);
    const bool generator = self.is<List*>() && self.get<List*>()->kind == List::Kind::kGenerator;
    return make_list(iterate(self).reversed(), generator ? List::Kind::kList : List::Kind::kGenerator);
}

Value filter_join(const Value& self, const Arguments& arguments) {
    const auto [separator, attribute] = arguments.bind("d", "attribute");
    Items texts;
    for (const Value& item : pick(iterate(self), attribute.value_or(None{}))) texts.push_back(to_text(item));
    return join(to_text(separator.value_or(Text())), texts);
}

Value filter_map(const Value& self, const Arguments& arguments) {
    const Items items = iterate_if_true(self);
    if (arguments.positional.empty()) {
        const auto [attribute, otherwise] = arguments.bind("attribute", "default");
        return make_generator(pick(items, *attribute, otherwise.value_or(None{})));
    }
    const Descent descent;
    const Value& name = arguments.positional[0];
    const Builtin filter = require(find_filter(name.text().view()), "filter", name);
    const Arguments rest = without_first(arguments, 1);
    Items mapped;
    for (const Value& item : items) mapped.push_back(filter(item, rest));
    return make_generator(mapped);
}

template <bool Wanted, bool ByAttribute>
Value filter_select(const Value& self, const Arguments& arguments) {
    const size_t name_position = ByAttribute ? 1 : 0;
    if (arguments.positional.size() < name_position) fail("the argument 'attribute' is missing");
    const Items items = iterate_if_true(self);
    const Items subjects = ByAttribute ? pick(items, arguments.positional[0]) : items;
    Builtin test = [](const Value& subject, const Arguments&) { return subject; };
    Arguments rest;
    if (arguments.positional.size() > name_position) {
        const Value& name = arguments.positional[name_position];
        test = require(find_test(name.text().view()), "test", name);
        rest = without_first(arguments, name_position + 1);
    }
    spend(items.size());
    Items kept;
    for (size_t i = 0; i < items.size(); ++i) {
        if (test(subjects[i], rest).is_true() == Wanted) kept.push_back(items[i]);
    }
    return make_generator(kept);
}

Value filter_sort(const Value& self, const Arguments& arguments) {
    const auto [reverse, case_sensitive, attribute] = arguments.bind("reverse", "case_sensitive", "attribute");
    const Value wanted = attribute.value_or(None{});
    Items items = iterate(self);
    // Stable sorts by "a,b" go from the last attribute to the first.
    for (const Value& each : wanted.is<Text>() ? split(wanted.text(), Text(",")).reversed() : Items{wanted}) {
        items = sort_by(items, keys_of(items, each, case_sensitive), reverse.is_true());
    }
    return make_list(items);
}

Value filter_dictsort(const Value& self, const Arguments& arguments) {
    const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
    const std::string_view part = by.value_or(Text("key")).text().view();
    if (part != "key" && part != "value") fail("dictsort sorts by key or by value");
    const Items pairs = self.dict().pairs();
    return make_list(sort_by(pairs, keys_of(pairs, part == "key" ? 0 : 1, case_sensitive), reverse.is_true()));
}

Value filter_unique(const Value& self, const Arguments& arguments) {
    const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
    const Items items = iterate(self);
    const Items keys = keys_of(items, attribute.value_or(None{}), case_sensitive);
    Dict seen;
    Items kept;
    for (size_t i = 0; i < items.size(); ++i) {
        if (seen.find(keys[i]) != nullptr) continue;
        seen.set(keys[i], None{});
        kept.push_back(items[i]);
    }
    return make_generator(kept);
}

template <bool Largest>
Value filter_extreme(const Value& self, const Arguments& arguments) {
    const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
    const Items items = iterate(self);
    if (items.empty()) return Undefined{};
    const Items keys = keys_of(items, attribute.value_or(None{}), case_sensitive);
    const Value* best = Largest ? std::ranges::max_element(keys, less) : std::ranges::min_element(keys, less);
    return items[best - keys.begin()];
}

Value filter_sum(const Value& self, const Arguments& arguments) {
    const auto [attribute, start] = arguments.bind("attribute", "start");
    const Items terms = pick(iterate(self), attribute.value_or(None{}));
    spend(terms.size());
    return std::accumulate(terms.begin(), terms.end(), start.value_or(0), add);
}

Value filter_batch(const Value& self, const Arguments& arguments) {
    const auto [count, fill] = arguments.bind("linecount", "fill_with");
    if (count->integer() < 1) fail("a batch needs at least one item");
    const auto size = static_cast<size_t>(count->integer());
    const Items items = iterate(self);
    Items batches;
    for (size_t start = 0; start < items.size(); start += size) {
        Items batch = items.slice(start, std::min(start + size, items.size()));
        while (fill.is_set() && batch.size() < size) batch.push_back(*fill);
        batches.push_back(make_list(batch));
    }
    return make_generator(batches);
}

constexpr NamedBuiltin kListFilters[] = {
    {"batch", filter_batch},
    {"count", filter_length},
    {"dictsort", filter_dictsort},
    {"first", filter_first},
    {"items", filter_items},
    {"join", filter_join},
    {"last", filter_last},
    {"length", filter_length},
    {"list", filter_list},
    {"map", filter_map},
    {"max", filter_extreme<true>},
    {"min", filter_extreme<false>},
    {"reject", filter_select<false, false>},
    {"rejectattr", filter_select<false, true>},
    {"reverse", filter_reverse},
    {"select", filter_select<true, false>},
    {"selectattr", filter_select<true, true>},
    {"sort", filter_sort},
    {"sum", filter_sum},
    {"unique", filter_unique},
};

}  // namespace

Builtin find_list_filter(std::string_view name) { return find_named<Builtin>(kListFilters, name); }

}  // namespace vkserve::jinja
