#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/grammar/schema/numbers.h"
#include "engine/grammar/text_automaton.h"

namespace vkserve::grammar {

/// A set of JSON's types.
using Types = uint8_t;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kAnyType = 127;

/// One keyword of one schema.
struct Site {
    const Json* schema = nullptr;
    std::string_view keyword;

    auto operator<=>(const Site&) const = default;
};

/// A schema that a value must match, or must not.
struct Term {
    const Json* schema;
    Site negated_by;  // empty if it must

    auto operator<=>(const Term&) const = default;
};

/// All of them hold at once. None means any value.
using Terms = std::vector<Term>;

/// A keyword that is not enforced.
struct Gap {
    Site site;
    Types types;  // of the values that it is about
    std::string reason;
};

/// What one schema says about the members of an object.
struct MemberRules {
    struct Pattern {
        const TextAutomaton* names;
        const Json* schema;
    };

    const Json* owner = nullptr;
    const Json* properties = nullptr;
    std::vector<Pattern> patterns;
    const Json* others = nullptr;
};

/// What one schema says about the items of an array.
struct ItemRules {
    const Json* prefix = nullptr;  // an array of schemas
    const Json* others = nullptr;
};

/// What remains of some schemas when references are followed, allOf is merged and one branch of each anyOf is taken.
/// It points into the schemas and into the Reader that made it.
struct Shape {
    Types types = kAnyType;
    bool has_type = false;
    Types mentioned = 0;  // those that some keyword is about
    std::optional<std::vector<const Json*>> values;

    NumberRules numbers;
    Site step_site;

    Count length;
    std::vector<const TextAutomaton*> patterns;
    bool has_format = false;
    Site string_site;  // the last keyword about strings

    Count item_count;
    std::vector<ItemRules> items;
    Site unique_site;  // empty if items may repeat

    Count member_count;
    Site member_count_site;
    std::vector<MemberRules> members;
    Terms names;
    std::vector<std::string_view> required;
    std::set<std::string_view> forbidden;
    std::vector<std::pair<std::string_view, Term>> member_rivals;

    Terms rivals;  // that the value must not match
    std::vector<Gap> gaps;
    std::vector<const Json*> sources;  // the schemas merged so far

    /// The names in `properties` and `required`, in the schemas' order.
    [[nodiscard]] std::vector<std::string_view> declared_names() const;

    /// Whether we write members that are not declared.
    [[nodiscard]] bool is_open() const;

    [[nodiscard]] Terms member_terms(std::string_view name, Budget& budget) const;
    [[nodiscard]] Terms item_terms(size_t index) const;
    [[nodiscard]] size_t prefix_size() const;

    /// In units of work, for copying it.
    [[nodiscard]] size_t weight() const;
};

Types type_of(const Json& value);
Number number_of(const Json& value);

/// Equality as JSON Schema has it: 1 is 1.0, and the order of keys does not count.
bool same_value(const Json& a, const Json& b, Budget& budget);

/// Null if `object` is none, or lacks the key.
const Json* member(const Json& object, std::string_view key);

void add_term(Terms& terms, const Term& term);

}  // namespace vkserve::grammar
