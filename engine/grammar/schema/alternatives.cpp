#include "engine/grammar/schema/alternatives.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "engine/grammar/schema/validation.h"

namespace vkserve::grammar {
namespace {

/// How many levels down we look for what tells two objects or arrays apart.
constexpr size_t kMaxLookDown = 3;

bool is_required(const Shape& shape, std::string_view name) {
    return std::ranges::find(shape.required, name) != shape.required.end();
}

bool is_declared(const Shape& shape, std::string_view name) {
    return is_required(shape, name) || std::ranges::any_of(shape.members, [&](const MemberRules& rules) {
               return rules.properties != nullptr && member(*rules.properties, name) != nullptr;
           });
}

/// One shape for each type that we write. Without `type`, those are the types that the keywords are about.
Shapes split_by_type(const Shape& shape, Budget& budget) {
    static const Json constants = Json::array({nullptr, true, false});
    budget.spend(shape.weight());
    if (shape.values) return {shape};
    const Types types =
        shape.has_type || (shape.types & shape.mentioned) == 0 ? shape.types : shape.types & shape.mentioned;
    Shapes parts;
    for (const Types group : {kObject, kArray, kString, kNumber, Types{kNull | kBoolean}}) {
        if ((types & group) == 0) continue;
        budget.spend(shape.weight());
        Shape& part = parts.emplace_back(shape);
        part.types = types & group;
        if ((group & kNull) != 0) part.values = {&constants[0], &constants[1], &constants[2]};
        std::erase_if(part.gaps, [&](const Gap& gap) { return (gap.types & part.types) == 0; });
    }
    return parts;
}

/// Keeps what we write for one shape, `ours`, from being valid for another, `theirs`.
class Separator {
public:
    Separator(Reader& reader, Site site, bool may_narrow)
        : reader_(reader), budget_(reader.budget()), site_(site), may_narrow_(may_narrow) {}

    /// Returns false if it cannot. If nothing is left of ours, it has no types.
    bool separate(Shape& ours, const Shape& theirs) {
        for (size_t levels = 1; levels <= kMaxLookDown; ++levels) {
            if (are_apart(ours, theirs, levels)) return true;
        }
        const auto matters = [&](const Gap& gap) { return (gap.types & ours.types) != 0; };
        if (!theirs.rivals.empty() || std::ranges::any_of(theirs.gaps, matters)) return false;
        if (ours.types == kString) return subtract_strings(ours, theirs);
        if (theirs.values) return false;
        if (ours.types == kObject) return subtract_objects(ours, theirs);
        if (ours.types != kArray) return subtract_numbers(ours, theirs);
        return theirs.items.empty() && theirs.unique_site.schema == nullptr &&
               subtract_count(ours, ours.item_count, theirs.item_count);
    }

private:
    bool are_apart(const Terms& ours, const Terms& theirs, size_t levels) {
        const Shapes& their_shapes = reader_.read(theirs);
        for (const Shape& whole : reader_.read(ours)) {
            const auto is_apart = [&](const Shape& part) {
                return std::ranges::all_of(their_shapes,
                                           [&](const Shape& other) { return are_apart(part, other, levels); });
            };
            if (whole.values ? !is_apart(whole) : !std::ranges::all_of(split_by_type(whole, budget_), is_apart)) {
                return false;
            }
        }
        return true;
    }

    bool are_apart(const Shape& ours, const Shape& theirs, size_t levels) {
        budget_.spend(2);
        if ((ours.types & theirs.types) == 0) return true;
        if (ours.values || theirs.values) {
            const Shape& listed = ours.values ? ours : theirs;
            const Shape& other = ours.values ? theirs : ours;
            return std::ranges::all_of(*listed.values, [&](const Json* value) {
                return (type_of(*value) & listed.types) == 0 || validate(reader_, other, *value).refuted;
            });
        }
        if (ours.types == kString) {
            std::vector<const TextAutomaton*> both = ours.patterns;
            both.insert(both.end(), theirs.patterns.begin(), theirs.patterns.end());
            return ours.length.within(theirs.length).empty() || reader_.patterns().common(both)->accepts_nothing();
        }
        if (ours.types == kArray) {
            const Count count = ours.item_count.within(theirs.item_count);
            for (size_t i = 0; levels > 0 && i < count.least && i <= ours.prefix_size(); ++i) {
                if (are_apart(ours.item_terms(i), theirs.item_terms(i), levels - 1)) return true;
            }
            return count.empty();
        }
        if (ours.types == kObject) return objects_are_apart(ours, theirs, levels);
        NumberRules both = ours.numbers;
        if (theirs.numbers.lower) both.raise_lower(*theirs.numbers.lower);
        if (theirs.numbers.upper) both.drop_upper(*theirs.numbers.upper);
        return both.has_empty_range();
    }

    bool objects_are_apart(const Shape& ours, const Shape& theirs, size_t levels) {
        budget_.spend((ours.required.size() + ours.members.size()) * theirs.required.size() / 4);
        if (ours.member_count.within(theirs.member_count).empty()) return true;
        const auto is_never_written = [&](std::string_view name) {
            return ours.forbidden.contains(name) || (!ours.is_open() && !is_declared(ours, name));
        };
        const auto differs = [&](std::string_view name) {
            return levels > 0 &&
                   are_apart(ours.member_terms(name, budget_), theirs.member_terms(name, budget_), levels - 1);
        };
        return std::ranges::any_of(theirs.required, is_never_written) || std::ranges::any_of(ours.required, differs) ||
               std::ranges::any_of(theirs.required,
                                   [&](auto name) { return !is_required(ours, name) && differs(name); });
    }

    static bool subtract_count(Shape& ours, Count& count, Count theirs) {
        const bool has_fewer = count.least < theirs.least;
        const bool has_more = count.most > theirs.most;
        if (has_fewer && has_more) return false;
        if (has_fewer) count.most = theirs.least - 1;
        if (has_more) count.least = theirs.most + 1;
        if (!has_fewer && !has_more) ours.types = 0;
        return true;
    }

    static bool subtract_numbers(Shape& ours, const Shape& theirs) {
        const auto& [lower, upper, steps] = theirs.numbers;
        if ((ours.types & ~theirs.types) != 0 || !steps.empty() || (lower && upper)) return false;
        if (lower) ours.numbers.drop_upper({lower->value, !lower->exclusive});
        if (upper) ours.numbers.raise_lower({upper->value, !upper->exclusive});
        if (!lower && !upper) ours.types = 0;
        return true;
    }

    bool subtract_strings(Shape& ours, const Shape& theirs) {
        Patterns& patterns = reader_.patterns();
        if (theirs.values) {
            std::vector<std::u32string> words;
            for (const Json* value : *theirs.values) {
                if (!value->is_string() || validate_listed(reader_, theirs, *value).refuted) continue;
                words.push_back(code_points(value->get_ref<const std::string&>()));
            }
            ours.patterns.push_back(patterns.keep(complement(one_of(std::move(words), budget_), budget_)));
            return true;
        }
        if (theirs.patterns.empty()) return subtract_count(ours, ours.length, theirs.length);
        if (theirs.has_format || ours.length.within(theirs.length) != ours.length) return false;
        ours.patterns.push_back(patterns.keep(complement(*patterns.common(theirs.patterns), budget_)));
        return true;
    }

    /// For shapes that only demand some members, or only restrict one.
    bool subtract_objects(Shape& ours, const Shape& theirs) {
        if (theirs.member_count != Count() || !theirs.names.empty() || !theirs.forbidden.empty()) return false;
        std::vector<std::string_view> optional = theirs.required;
        std::erase_if(optional, [&](std::string_view name) { return is_required(ours, name); });
        if (theirs.members.empty()) {
            if (optional.size() > 1 && !may_narrow_) return false;
            if (optional.empty()) ours.types = 0;
            if (!optional.empty()) ours.forbidden.insert(optional.back());
            return true;
        }
        const MemberRules& rules = theirs.members[0];
        if (theirs.members.size() > 1 || rules.others != nullptr || !rules.patterns.empty()) return false;
        if (rules.properties == nullptr || rules.properties->size() != 1) return false;
        const auto& [name, schema] = rules.properties->get_ref<const Json::object_t&>().front();
        if (!is_declared(ours, name) || std::ranges::count(optional, name) != std::ssize(optional)) return false;
        if (optional.empty()) ours.required.emplace_back(name);
        ours.member_rivals.emplace_back(name, Term{&schema, site_});
        return true;
    }

    Reader& reader_;
    Budget& budget_;
    Site site_;  // that makes theirs a rival
    bool may_narrow_;
};

void keep_valid_values(Reader& reader, Shape& shape) {
    std::optional<Gap> doubt;
    std::erase_if(*shape.values, [&](const Json* value) {
        Validity validity = validate_listed(reader, shape, *value);
        if (!validity.refuted && !doubt) doubt = std::move(validity.doubt);
        return validity.refuted;
    });
    if (shape.values->empty()) shape.types = 0;
    shape.rivals.clear();
    shape.gaps.clear();
    if (doubt) shape.gaps.push_back(*doubt);
}

void rule_out_rivals(Reader& reader, Shape& shape, bool may_narrow) {
    for (const Term& rival : std::exchange(shape.rivals, {})) {
        Separator separator(reader, rival.negated_by, may_narrow);
        for (const Shape& theirs : reader.read({{rival.schema}})) {
            if (shape.types == 0 || separator.separate(shape, theirs)) continue;
            const bool is_union = rival.negated_by.keyword == "oneOf";
            shape.gaps.push_back({rival.negated_by, shape.types,
                                  is_union ? "its branches may overlap; give each a different constant, or use anyOf"
                                           : "its schema is too complex to negate"});
            break;
        }
    }
}

}  // namespace

Shapes find_alternatives(Reader& reader, const Terms& terms, bool may_narrow) {
    Shapes alternatives;
    for (const Shape& whole : reader.read(terms)) {
        for (Shape& shape : split_by_type(whole, reader.budget())) {
            if (shape.values) {
                keep_valid_values(reader, shape);
            } else {
                rule_out_rivals(reader, shape, may_narrow);
            }
            if (shape.types != 0) alternatives.push_back(std::move(shape));
        }
    }
    return alternatives;
}

}  // namespace vkserve::grammar
