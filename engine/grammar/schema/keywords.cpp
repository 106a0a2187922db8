#include "engine/grammar/schema/keywords.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/utf8.h"
#include "engine/grammar/pattern/pattern.h"
#include "engine/grammar/schema/formats.h"

namespace vkserve::grammar {
namespace {

/// One keyword being applied. A function that takes this fails with the reason why it cannot be.
struct Use {
    Shape& shape;
    Site site;
    const Json& value;
    Patterns& patterns;
    Budget& budget;

    [[nodiscard]] const Json* sibling(std::string_view keyword) const {
        budget.spend(site.schema->size() / 16);
        const Json* found = member(*site.schema, keyword);
        return found != nullptr && !found->is_null() ? found : nullptr;
    }
};

const std::string& text_of(const Json& value) {
    if (!value.is_string()) fail("it must be a string");
    return value.get_ref<const std::string&>();
}

Types named_types(const Json& name) {
    constexpr std::pair<std::string_view, Types> kNames[] = {
        {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
        {"string", kString}, {"array", kArray},     {"object", kObject}};
    for (const auto& [known, types] : kNames) {
        if (text_of(name) == known) return types;
    }
    fail("'{}' is not a type", printable(text_of(name)));
}

void set_type(const Use& use) {
    Types types = use.value.is_array() ? 0 : named_types(use.value);
    for (const Json& name : use.value) types |= named_types(name);
    use.shape.types &= types;
    use.shape.has_type = true;
}

void set_values(const Use& use) {
    std::vector<const Json*> values;
    if (use.site.keyword == "const") {
        values = {&use.value};
    } else {
        if (!use.value.is_array()) fail("it must be a list");
        for (const Json& value : use.value) values.push_back(&value);
    }
    if (const auto& earlier = use.shape.values) {
        std::erase_if(values, [&](const Json* value) {
            return std::ranges::none_of(*earlier,
                                        [&](const Json* old) { return same_value(*old, *value, use.budget); });
        });
    }
    use.shape.values = std::move(values);
}

/// In draft 4, exclusiveMinimum is a boolean that qualifies minimum.
void set_bound(const Use& use) {
    const bool is_lower = use.site.keyword.ends_with("inimum");
    const bool is_exclusive = use.site.keyword.starts_with("exclusive");
    if (is_exclusive && use.value.is_boolean()) return;
    if (!use.value.is_number()) fail("it must be a number");
    const Json* flag = use.sibling(is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
    const Bound bound{number_of(use.value), is_exclusive || (flag != nullptr && *flag == true)};
    if (is_lower) return use.shape.numbers.raise_lower(bound);
    use.shape.numbers.drop_upper(bound);
}

void add_step(const Use& use) {
    if (!use.value.is_number() || !is_usable_step(number_of(use.value))) {
        fail("it must be a positive number of at most nine digits");
    }
    use.shape.numbers.steps.push_back(number_of(use.value));
    use.shape.step_site = use.site;
}

template <Count Shape::* Field>
void set_count(const Use& use) {
    if (type_of(use.value) != kInteger || number_of(use.value) < 0) fail("it must be a whole number, and not negative");
    const auto count = static_cast<uint32_t>(std::min<Number>(number_of(use.value), kUnbounded - 1));
    Count& field = use.shape.*Field;
    field = field.within(use.site.keyword.starts_with("min") ? Count{.least = count} : Count{.most = count});
    if (use.site.keyword == "minProperties") use.shape.member_count_site = use.site;
}

void add_pattern(const Use& use) {
    use.shape.patterns.push_back(use.patterns.compile(text_of(use.value)));
    use.shape.string_site = use.site;
}

void add_format(const Use& use) {
    const Format* format = find_format(text_of(use.value));
    if (format == nullptr) return;
    use.shape.patterns.push_back(&format->texts);
    use.shape.length = use.shape.length.within(format->length);
    use.shape.has_format = true;
    use.shape.mentioned |= kString;
    use.shape.string_site = use.site;
}

void add_items(const Use& use) {
    const Json* prefix = use.sibling("prefixItems");
    const Json* items = use.sibling("items");
    if (&use.value == prefix) {
        if (!prefix->is_array()) fail("it must be a list");
        use.shape.items.push_back({prefix, items != nullptr && !items->is_array() ? items : nullptr});
    } else if (items->is_array()) {  // a tuple before draft 2020
        use.shape.items.push_back({items, use.sibling("additionalItems")});
    } else if (prefix == nullptr) {
        use.shape.items.push_back({nullptr, items});
    }
}

void set_unique(const Use& use) {
    if (!use.value.is_boolean()) fail("it must be true or false");
    if (use.value == true) use.shape.unique_site = use.site;
}

MemberRules& member_rules(const Use& use) {
    auto& members = use.shape.members;
    const auto found = std::ranges::find(members, use.site.schema, &MemberRules::owner);
    return found != members.end() ? *found : members.emplace_back(MemberRules{.owner = use.site.schema});
}

void set_properties(const Use& use) {
    if (!use.value.is_object()) fail("it must be an object");
    member_rules(use).properties = &use.value;
}

void set_pattern_properties(const Use& use) {
    if (!use.value.is_object()) fail("it must be an object");
    MemberRules& rules = member_rules(use);
    try {
        for (const auto& [pattern, schema] : use.value.get_ref<const Json::object_t&>()) {
            rules.patterns.push_back({use.patterns.compile(pattern), &schema});
        }
    } catch (const Error&) {
        static const Json anything = true;
        rules.patterns = {{use.patterns.compile(""), &anything}};  // no name is known to fall to additionalProperties
        throw;
    }
}

void add_required(const Use& use) {
    const auto is_text = [](const Json& name) { return name.is_string(); };
    if (!use.value.is_array() || !std::all_of(use.value.begin(), use.value.end(), is_text)) {
        fail("it must be a list of strings");
    }
    for (const Json& name : use.value) use.shape.required.emplace_back(text_of(name));
}

void refuse(const Use& /*use*/) { fail("it is not supported"); }

void refuse_unless_true(const Use& use) {
    if (use.value != true) refuse(use);
}

struct Keyword {
    std::string_view name;
    Types types;  // that it is about
    void (*apply)(const Use&);
};

constexpr Keyword kKeywords[] = {
    {"type", kAnyType, set_type},
    {"enum", kAnyType, set_values},
    {"const", kAnyType, set_values},
    {"$dynamicRef", kAnyType, refuse},
    {"$recursiveRef", kAnyType, refuse},
    {"minimum", kNumber, set_bound},
    {"maximum", kNumber, set_bound},
    {"exclusiveMinimum", kNumber, set_bound},
    {"exclusiveMaximum", kNumber, set_bound},
    {"multipleOf", kNumber, add_step},
    {"minLength", kString, set_count<&Shape::length>},
    {"maxLength", kString, set_count<&Shape::length>},
    {"pattern", kString, add_pattern},
    {"format", kString, add_format},
    {"items", kArray, add_items},
    {"prefixItems", kArray, add_items},
    {"minItems", kArray, set_count<&Shape::item_count>},
    {"maxItems", kArray, set_count<&Shape::item_count>},
    {"uniqueItems", kArray, set_unique},
    {"contains", kArray, refuse},
    {"unevaluatedItems", kArray, refuse_unless_true},
    {"properties", kObject, set_properties},
    {"patternProperties", kObject, set_pattern_properties},
    {"additionalProperties", kObject, [](const Use& use) { member_rules(use).others = &use.value; }},
    {"propertyNames", kObject, [](const Use& use) { add_term(use.shape.names, {&use.value}); }},
    {"required", kObject, add_required},
    {"minProperties", kObject, set_count<&Shape::member_count>},
    {"maxProperties", kObject, set_count<&Shape::member_count>},
    {"unevaluatedProperties", kObject, refuse_unless_true},
};

}  // namespace

const TextAutomaton* Patterns::compile(const std::string& pattern) {
    budget_.spend(1 + pattern.size() / 64);
    if (const auto known = compiled_.find(pattern); known != compiled_.end()) return known->second;
    if (const auto known = failures_.find(pattern); known != failures_.end()) throw Error(known->second);
    try {
        const TextAutomaton* automaton = keep(compile_pattern(pattern, budget_));
        return compiled_[pattern] = automaton;
    } catch (const Error& error) {
        failures_[pattern] = error.what();
        throw;
    }
}

const TextAutomaton* Patterns::common(const std::vector<const TextAutomaton*>& automata) {
    if (automata.size() == 1) return automata[0];
    if (const auto known = intersections_.find(automata); known != intersections_.end()) return known->second;
    TextAutomaton result = any_text();
    for (const TextAutomaton* automaton : automata) result = intersect(result, *automaton, budget_);
    return intersections_[automata] = keep(std::move(result));
}

void apply_keyword(Shape& shape, Site site, const Json& value, Patterns& patterns, Budget& budget) {
    const Keyword* keyword = std::ranges::find(kKeywords, site.keyword, &Keyword::name);
    if (keyword == std::end(kKeywords) || (shape.types & keyword->types) == 0) return;
    if (value.is_null() && keyword->name != "const") return;  // how some clients write an absent field
    if (keyword->types != kAnyType && keyword->name != "format") shape.mentioned |= keyword->types;
    budget.spend(2 * value.size() + shape.members.size() / 8);
    try {
        keyword->apply({shape, site, value, patterns, budget});
    } catch (const Error& error) {
        budget.spend(200);
        shape.gaps.push_back({site, keyword->types, error.what()});
    }
}

}  // namespace vkserve::grammar
