#include "engine/grammar/schema/compiler.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/utf8.h"
#include "engine/grammar/schema/alternatives.h"
#include "engine/grammar/schema/document.h"

namespace vkserve::grammar {
namespace {

constexpr size_t kMaxReports = 16;  // for one schema; finding a place takes a search

/// Only the plain contradictions, for which a looser reading is obvious.
bool is_contradictory(const Shape& shape) {
    if (shape.values) return false;
    if (shape.types == kString) return shape.length.empty();
    if (shape.types == kArray) return shape.item_count.empty();
    return shape.types == kObject ? shape.member_count.empty() : shape.numbers.has_empty_range();
}

}  // namespace

SchemaCompiler::SchemaCompiler(Builder& builder, const Json& schema, const SchemaOptions& options, bool rescue)
    : builder_(builder),
      schema_(schema),
      options_(options),
      rescue_(rescue),
      document_(options.document != nullptr ? *options.document : schema),
      reader_(document_, builder.budget()),
      spelling_(builder, options.notation) {}

Node SchemaCompiler::compile() {
    const Node root = rule_for({{&schema_}});
    for (; !undefined_.empty(); undefined_.pop_front()) {
        const Terms& terms = undefined_.front();
        builder_.define(rules_.at(terms), define(terms));
    }
    return root;
}

Node SchemaCompiler::rule_for(const Terms& terms) {
    builder_.budget().spend(8 + terms.size() * terms.size() / 8);
    Terms plain;
    for (const Term& term : terms) {
        const Json* schema = reader_.dereference(term.schema);
        const bool says_nothing = *schema == true || (schema->is_object() && schema->empty());
        if (!says_nothing || term.negated_by.schema != nullptr) add_term(plain, {schema, term.negated_by});
    }
    if (const auto known = rules_.find(plain); known != rules_.end()) return known->second;
    undefined_.push_back(plain);
    const Node rule = builder_.declare();
    return rules_[plain] = rule;
}

Node SchemaCompiler::define(const Terms& terms) {
    const Shapes alternatives = find_alternatives(reader_, terms, is_strict());
    const auto is_false = [](const Term& term) { return *term.schema == false; };
    if (rescue_ && std::ranges::all_of(alternatives, is_contradictory) && std::ranges::none_of(terms, is_false)) {
        report({{terms[0].schema}, kAnyType, "no value satisfies it"});
        return alternatives.empty() ? rule_for({}) : add_shape({.types = alternatives[0].types});
    }
    std::vector<Node> nodes;
    for (const Shape& shape : alternatives) {
        for (const Gap& gap : shape.gaps) report(gap);
        nodes.push_back(add_shape(shape));
    }
    return builder_.choice(nodes);
}

Node SchemaCompiler::add_shape(const Shape& shape) {
    if (shape.values) {
        std::vector<Node> nodes;
        for (const Json* value : *shape.values) nodes.push_back(spelling_.value(*value));
        return builder_.choice(nodes);
    }
    if (shape.types == kString) return add_strings(shape);
    if (shape.types == kArray) return add_arrays(shape);
    return shape.types == kObject ? add_objects(shape) : add_numbers(shape);
}

Node SchemaCompiler::add_numbers(const Shape& shape) {
    const bool whole = shape.types == kInteger;
    try {
        return add_number(builder_, shape.numbers, whole);
    } catch (const Error& error) {
        if (shape.numbers.steps.empty()) throw;
        report({shape.step_site, kNumber, error.what()});
        return add_number(builder_, {shape.numbers.lower, shape.numbers.upper}, whole);
    }
}

Node SchemaCompiler::add_strings(const Shape& shape) {
    if (shape.patterns.empty()) return spelling_.string(nullptr, shape.length);
    const auto add = [&] { return spelling_.string(reader_.patterns().common(shape.patterns), shape.length); };
    try {
        if (!shape.has_format || shape.patterns.size() > 1 || options_.notation.strings) return add();
        const auto [least, most] = shape.length;
        return builder_.shared(fmt::format("format {} {} {}", fmt::ptr(shape.patterns[0]), least, most), add);
    } catch (const Error& error) {
        if (shape.string_site.schema == nullptr) throw;
        report({shape.string_site, kString, error.what()});
        return spelling_.string(nullptr, shape.length);
    }
}

void SchemaCompiler::report(const Gap& gap) {
    builder_.budget().spend(1);  // if the gap arose because the budget ran out, that is the cause to name
    if (!reported_.insert(gap.site).second || reported_.size() > kMaxReports + 1) return;
    if (reported_.size() > kMaxReports) return options_.loosened->push_back("more keywords cannot be enforced");
    std::string place = place_of(document_, *gap.site.schema);
    if (place.empty()) place = place_of(schema_, *gap.site.schema);
    const std::string subject = gap.site.keyword.empty() ? "the schema" : fmt::format("'{}'", gap.site.keyword);
    const std::string text = fmt::format("{} at {} cannot be enforced: {}", subject, place, gap.reason);
    if (is_strict()) throw Error(text);
    options_.loosened->push_back(text);
}

}  // namespace vkserve::grammar
