#include "engine/grammar/schema/validation.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace vkserve::grammar {
namespace {

void require(Validity& all, Validity part) {
    all.refuted = all.refuted || part.refuted;
    if (!all.doubt) all.doubt = std::move(part.doubt);
}

bool fits_string(const Shape& shape, const Json& value, Budget& budget) {
    const std::u32string text = code_points(value.get_ref<const std::string&>());
    budget.spend(text.size() / 4);
    return shape.length.contains(text.size()) && std::ranges::all_of(shape.patterns, [&](const TextAutomaton* pattern) {
               budget.spend(1 + text.size() * pattern->symbols.size() / 4);
               return pattern->accepts(text);
           });
}

Validity validate_array(Reader& reader, const Shape& shape, const Json& value, size_t depth) {
    Validity all{.refuted = !shape.item_count.contains(value.size())};
    for (size_t i = 0; i < value.size() && !all.refuted; ++i) {
        require(all, validate(reader, shape.item_terms(i), value[i], depth + 1));
        for (size_t j = 0; j < i && shape.unique_site.schema != nullptr; ++j) {
            all.refuted = all.refuted || same_value(value[i], value[j], reader.budget());
        }
    }
    return all;
}

Validity validate_object(Reader& reader, const Shape& shape, const Json& value, size_t depth) {
    reader.budget().spend(shape.required.size() * (1 + value.size() / 16));
    const auto is_missing = [&](std::string_view name) { return member(value, name) == nullptr; };
    Validity all{!shape.member_count.contains(value.size()) || std::ranges::any_of(shape.required, is_missing)};
    for (const auto& [name, part] : value.get_ref<const Json::object_t&>()) {
        if (all.refuted || shape.forbidden.contains(name)) return {.refuted = true};
        require(all, validate(reader, shape.names, name, depth + 1));
        require(all, validate(reader, shape.member_terms(name, reader.budget()), part, depth + 1));
    }
    return all;
}

}  // namespace

Validity validate(Reader& reader, const Terms& terms, const Json& value, size_t depth) {
    Validity best{.refuted = true};
    if (terms.empty()) return {};
    for (const Shape& shape : reader.read(terms)) {
        Validity validity = validate(reader, shape, value, depth);
        if (validity.is_certain()) return validity;
        if (!validity.refuted) best = std::move(validity);
    }
    return best;
}

Validity validate(Reader& reader, const Shape& shape, const Json& value, size_t depth) {
    const auto is_same = [&](const Json* listed) { return same_value(*listed, value, reader.budget()); };
    if (shape.values && std::ranges::none_of(*shape.values, is_same)) return {.refuted = true};
    return validate_listed(reader, shape, value, depth);
}

Validity validate_listed(Reader& reader, const Shape& shape, const Json& value, size_t depth) {
    if (depth > 2 * kMaxNesting) fail("the schema's not, oneOf or if leads back to itself");
    reader.budget().spend(4 + shape.gaps.size() + 16 * shape.numbers.steps.size());
    const Types type = type_of(value);
    Validity all{.refuted = (shape.types & type) == 0};
    if (all.refuted) return all;
    if (value.is_number()) all.refuted = !shape.numbers.admits(number_of(value));
    if (value.is_string()) all.refuted = !fits_string(shape, value, reader.budget());
    if (value.is_array()) all = validate_array(reader, shape, value, depth);
    if (value.is_object()) all = validate_object(reader, shape, value, depth);
    for (const Term& rival : shape.rivals) {
        if (all.refuted) break;
        const Validity theirs = validate(reader, Terms{{rival.schema}}, value, depth + 1);
        if (!theirs.refuted) require(all, {.refuted = !theirs.doubt, .doubt = theirs.doubt});
    }
    for (const Gap& gap : shape.gaps) {
        if ((gap.types & type) != 0 && !all.doubt) all.doubt = gap;
    }
    return all;
}

}  // namespace vkserve::grammar
