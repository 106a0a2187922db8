// The part of SchemaCompiler that writes arrays and objects.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

#include "engine/grammar/schema/alternatives.h"
#include "engine/grammar/schema/compiler.h"
#include "engine/grammar/schema/validation.h"

namespace vkserve::grammar {
namespace {

/// Unique items in any order need a rule for each subset of their values.
constexpr size_t kMaxValuesInAnyOrder = 10;

}  // namespace

Node SchemaCompiler::add_arrays(const Shape& shape) {
    Count count = shape.item_count;
    const auto prefix = static_cast<uint32_t>(std::min<size_t>(shape.prefix_size(), count.most));
    const auto describes_others = [](const ItemRules& rules) { return rules.others != nullptr; };
    if (prefix > 0 && std::ranges::none_of(shape.items, describes_others)) {
        count = count.within({.most = std::max(prefix, count.least)});
    }
    if (count.empty()) return builder_.choice({});
    if (shape.unique_site.schema != nullptr && count.most > 1) {
        if (const std::optional<Node> items = add_unique_items(shape)) return spelling_.array(*items);
        report({shape.unique_site, kArray, "it is supported only for items from a short list of values"});
    }
    Node rest = builder_.sequence({});
    if (count.most > prefix) rest = spelling_.entries(rule_for(shape.item_terms(prefix)), count.after(prefix), prefix);
    for (uint32_t i = prefix; i-- > 0;) {
        rest = builder_.sequence({spelling_.entry(rule_for(shape.item_terms(i)), i == 0), rest});
        if (i >= count.least) rest = builder_.optional(rest);
    }
    return spelling_.array(rest);
}

std::optional<Node> SchemaCompiler::add_unique_items(const Shape& shape) {
    if (shape.prefix_size() > 0) return {};
    std::vector<const Json*> values;
    for (const Shape& item : find_alternatives(reader_, shape.item_terms(0), is_strict())) {
        if (!item.values || !item.gaps.empty()) return {};
        for (const Json* value : *item.values) {
            const auto is_same = [&](const Json* other) { return same_value(*value, *other, builder_.budget()); };
            if (std::ranges::none_of(values, is_same)) values.push_back(value);
        }
    }
    if (values.size() > kMaxValuesInAnyOrder && !is_strict()) return {};
    std::vector<Entry> entries;
    entries.reserve(values.size());
    for (const Json* value : values) entries.push_back({spelling_.value(*value), false});
    if (values.size() > kMaxValuesInAnyOrder) return add_in_order(entries, {}, shape.item_count);

    std::vector<Node> after(size_t{1} << values.size());  // [the set of values written]
    for (size_t written = after.size(); written-- > 0;) {
        const auto count = static_cast<uint32_t>(std::popcount(written));
        std::vector<Node> ways;
        if (count >= shape.item_count.least) ways.push_back(builder_.sequence({}));
        for (size_t i = 0; i < values.size() && count < shape.item_count.most; ++i) {
            if ((written >> i & 1) != 0) continue;
            ways.push_back(
                builder_.sequence({spelling_.entry(entries[i].content, count == 0), after[written | 1U << i]}));
        }
        after[written] = builder_.choice(ways);
    }
    return after[0];
}

Node SchemaCompiler::add_objects(const Shape& shape) {
    std::vector<std::string_view> names = shape.declared_names();
    spelling_.order_names(names);
    const std::set<std::string_view> required(shape.required.begin(), shape.required.end());
    std::vector<Entry> entries;
    for (const std::string_view name : names) {
        builder_.budget().spend(16 + name.size() / 16);
        const Validity validity = validate(reader_, shape.names, name);
        if (validity.refuted || shape.forbidden.contains(name)) {
            if (required.contains(name)) return builder_.choice({});
            continue;
        }
        if (validity.doubt) report(*validity.doubt);
        const Node value = rule_for(shape.member_terms(name, builder_.budget()));
        entries.push_back({spelling_.member(spelling_.key(name), value), required.contains(name)});
    }
    const std::optional<Node> other = add_other_members(shape, names);
    Count count = shape.member_count;
    if (other && count.least > (is_strict() ? entries.size() : required.size()) + 1) {
        report({shape.member_count_site, kObject, "keys that the schema does not name could repeat"});
        count.least = 0;
    }
    return spelling_.object(add_in_order(entries, other, count));
}

/// One member whose name is not declared, if we write such. No name that we write matches two patterns.
std::optional<Node> SchemaCompiler::add_other_members(const Shape& shape,
                                                      const std::vector<std::string_view>& declared) {
    if (!shape.is_open()) return {};
    Budget& budget = builder_.budget();
    std::vector<std::u32string> taken;
    taken.reserve(declared.size() + shape.forbidden.size());
    for (const std::string_view name : declared) taken.push_back(code_points(name));
    for (const std::string_view name : shape.forbidden) taken.push_back(code_points(name));
    const TextAutomaton free_names = taken.empty() ? any_text() : complement(one_of(std::move(taken), budget), budget);

    std::vector<const MemberRules::Pattern*> cases;  // null for the names that match no pattern
    for (const MemberRules& rules : shape.members) {
        for (const auto& pattern : rules.patterns) cases.push_back(&pattern);
    }
    const auto describes_others = [](const MemberRules& rules) { return rules.others != nullptr; };
    if (cases.empty() || std::ranges::any_of(shape.members, describes_others)) cases.push_back(nullptr);

    std::vector<Node> members;
    for (const MemberRules::Pattern* matched : cases) {
        TextAutomaton names = matched != nullptr ? intersect(free_names, *matched->names, budget) : free_names;
        Terms terms;
        for (const MemberRules& rules : shape.members) {
            const Json* schema = rules.others;
            for (const auto& pattern : rules.patterns) {
                if (&pattern == matched) schema = pattern.schema;
                if (&pattern != matched) names = intersect(names, complement(*pattern.names, budget), budget);
            }
            if (schema != nullptr) add_term(terms, {schema});
        }
        members.push_back(spelling_.member(add_other_keys(shape, names), rule_for(terms)));
    }
    return builder_.choice(members);
}

/// The keys among `texts` that propertyNames allows.
Node SchemaCompiler::add_other_keys(const Shape& shape, const TextAutomaton& texts) {
    if (shape.names.empty()) return spelling_.key(texts, {});
    std::vector<Node> keys;
    for (const Shape& name : find_alternatives(reader_, shape.names, is_strict())) {
        if ((name.types & kString) == 0) continue;
        for (const Gap& gap : name.gaps) report(gap);
        if (!name.values) {
            const TextAutomaton& allowed = *reader_.patterns().common(name.patterns);
            keys.push_back(spelling_.key(intersect(texts, allowed, builder_.budget()), name.length));
            continue;
        }
        for (const Json* value : *name.values) {
            if (!value->is_string()) continue;
            const auto& key = value->get_ref<const std::string&>();
            builder_.budget().spend(key.size() * texts.symbols.size() / 4);
            if (texts.accepts(code_points(key))) keys.push_back(spelling_.key(key));
        }
    }
    return builder_.choice(keys);
}

/// Some of the entries in their order, then others, `count` in all. Others may be equal, so they count as one at most
/// towards the least number.
Node SchemaCompiler::add_in_order(const std::vector<Entry>& entries, std::optional<Node> other, Count count) {
    if (count.empty()) return builder_.choice({});
    if (!other && count.most >= entries.size()) count.most = kUnbounded;
    // rest[n] follows n entries. Past `distinct` their number makes no difference.
    const auto distinct = static_cast<uint32_t>(
        std::min<size_t>(entries.size(), count.most == kUnbounded ? std::max(count.least, 1U) : count.most));
    std::vector<Node> rest;
    for (uint32_t n = 0; n <= distinct; ++n) {
        const Count left = count.after(n);
        if (other && left.least <= 1) {
            rest.push_back(spelling_.entries(*other, left, n));
        } else {
            rest.push_back(left.least == 0 ? builder_.sequence({}) : builder_.choice({}));
        }
    }
    for (size_t i = entries.size(); i-- > 0;) {
        for (uint32_t n = 0; n <= std::min<size_t>(distinct, i); ++n) {
            std::vector<Node> ways;
            if (n < count.most) {
                const Node entry = spelling_.entry(entries[i].content, n == 0);
                ways.push_back(builder_.sequence({entry, rest[std::min(n + 1, distinct)]}));
            }
            if (!entries[i].required) ways.push_back(rest[n]);
            rest[n] = builder_.choice(ways);
        }
    }
    return rest[0];
}

}  // namespace vkserve::grammar
