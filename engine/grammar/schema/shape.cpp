#include "engine/grammar/schema/shape.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace vkserve::grammar {

std::vector<std::string_view> Shape::declared_names() const {
    std::vector<std::string_view> ordered;
    std::set<std::string_view> seen;
    const auto add = [&](std::string_view name) {
        if (seen.insert(name).second) ordered.push_back(name);
    };
    for (const MemberRules& rules : members) {
        if (rules.properties == nullptr) continue;
        for (const auto& entry : rules.properties->get_ref<const Json::object_t&>()) add(entry.first);
    }
    std::ranges::for_each(required, add);
    return ordered;
}

bool Shape::is_open() const {
    const auto invites = [](const MemberRules& rules) {
        return !rules.patterns.empty() || (rules.others != nullptr && *rules.others != false);
    };
    return members.empty() || std::ranges::any_of(members, invites);
}

Terms Shape::member_terms(std::string_view name, Budget& budget) const {
    Terms terms;
    for (const MemberRules& rules : members) {
        budget.spend(2 + terms.size() / 8 + (rules.properties != nullptr ? rules.properties->size() / 16 : 0));
        const Json* own = rules.properties != nullptr ? member(*rules.properties, name) : nullptr;
        bool is_covered = own != nullptr;
        if (is_covered) add_term(terms, {own});
        for (const auto& pattern : rules.patterns) {
            budget.spend(1 + name.size() * pattern.names->symbols.size() / 4);
            if (!pattern.names->accepts(code_points(name))) continue;
            add_term(terms, {pattern.schema});
            is_covered = true;
        }
        if (!is_covered && rules.others != nullptr) add_term(terms, {rules.others});
    }
    for (const auto& [other_name, rival] : member_rivals) {
        if (other_name == name) add_term(terms, rival);
    }
    return terms;
}

Terms Shape::item_terms(size_t index) const {
    Terms terms;
    for (const auto& [prefix, others] : items) {
        const Json* schema = prefix != nullptr && index < prefix->size() ? &(*prefix)[index] : others;
        if (schema != nullptr) add_term(terms, {schema});
    }
    return terms;
}

size_t Shape::prefix_size() const {
    size_t size = 0;
    for (const ItemRules& rules : items) size = std::max(size, rules.prefix != nullptr ? rules.prefix->size() : 0);
    return size;
}

size_t Shape::weight() const {
    size_t weight = 64 + (values ? values->size() : 0) + sources.size() + patterns.size() + numbers.steps.size() +
                    2 * (items.size() + required.size()) + 4 * (names.size() + rivals.size()) +
                    8 * (forbidden.size() + member_rivals.size()) + 16 * gaps.size();
    for (const MemberRules& rules : members) weight += 8 + 2 * rules.patterns.size();
    return 2 * weight;
}

Types type_of(const Json& value) {
    if (value.is_number()) return number_of(value) == std::floor(number_of(value)) ? kInteger : kFraction;
    if (value.is_string()) return kString;
    if (value.is_array()) return kArray;
    if (value.is_object()) return kObject;
    return value.is_boolean() ? kBoolean : kNull;
}

Number number_of(const Json& value) { return value.get<Number>(); }

bool same_value(const Json& a, const Json& b, Budget& budget) {
    budget.spend(1 + (a.is_string() ? a.get_ref<const std::string&>().size() / 256 : 0));
    if (a.is_number() && b.is_number()) return number_of(a) == number_of(b);
    if (!a.is_structured() || a.type() != b.type() || a.size() != b.size()) return !a.is_structured() && a == b;
    if (a.is_array()) {
        return std::ranges::equal(a.get_ref<const Json::array_t&>(), b.get_ref<const Json::array_t&>(),
                                  [&](const Json& x, const Json& y) { return same_value(x, y, budget); });
    }
    return std::ranges::all_of(a.get_ref<const Json::object_t&>(), [&](const auto& entry) {
        budget.spend(b.size() / 16);
        const Json* other = member(b, entry.first);
        return other != nullptr && same_value(entry.second, *other, budget);
    });
}

const Json* member(const Json& object, std::string_view key) {
    if (!object.is_object()) return nullptr;
    for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
        if (name == key) return &value;
    }
    return nullptr;
}

void add_term(Terms& terms, const Term& term) {
    if (std::ranges::find(terms, term) == terms.end()) terms.push_back(term);
}

}  // namespace vkserve::grammar
