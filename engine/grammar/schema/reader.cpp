#include "engine/grammar/schema/reader.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>

#include "engine/base/utf8.h"
#include "engine/grammar/schema/document.h"

namespace vkserve::grammar {
namespace {

constexpr size_t kMaxShapes = 4096;  // of one value

void append(Shapes& shapes, Shapes more) {
    if (shapes.size() + more.size() > kMaxShapes) fail("the schema gives one value more than {} forms", kMaxShapes);
    std::ranges::move(more, std::back_inserter(shapes));
}

bool is_true(const Json* flag) { return flag != nullptr && *flag == true; }

}  // namespace

const Shapes& Reader::read(const Terms& terms) {
    budget_.spend(4 + terms.size());
    if (const auto known = read_.find(terms); known != read_.end()) return known->second;
    path_.clear();
    Shapes shapes = copy(Shapes(1));
    for (const Term& term : terms) {
        if (term.negated_by.schema == nullptr) {
            narrow(shapes, *term.schema, {term.schema});
        } else {
            for (Shape& shape : shapes) shape.rivals.push_back(term);
        }
    }
    return read_[terms] = std::move(shapes);
}

const Json* Reader::dereference(const Json* schema) {
    if (schema->size() > 3) return schema;
    const Json* reference = member(*schema, "$ref");
    if (reference == nullptr || !reference->is_string()) return schema;
    const size_t notes = (schema->contains("title") ? 1 : 0) + (schema->contains("description") ? 1 : 0);
    if (schema->size() > 1 + notes) return schema;
    const Json* target = resolve_reference(document_, reference->get_ref<const std::string&>(), budget_);
    return target != nullptr ? target : schema;
}

Shapes Reader::copy(const Shapes& shapes) {
    for (const Shape& shape : shapes) budget_.spend(shape.weight());
    return shapes;
}

void Reader::add_gap(Shapes& shapes, Site site, const std::string& reason) {
    budget_.spend(16 * shapes.size());
    for (Shape& shape : shapes) shape.gaps.push_back({site, kAnyType, reason});
}

void Reader::narrow(Shapes& shapes, const Json& schema, Site from) {
    if (schema.is_boolean()) {
        if (schema == false) shapes.clear();
        return;
    }
    if (!schema.is_object()) return add_gap(shapes, from, "a schema must be an object or a boolean");
    if (std::ranges::find(path_, &schema) != path_.end()) return add_gap(shapes, from, "it leads back to itself");
    if (path_.size() == kMaxNesting) {
        return add_gap(shapes, from, fmt::format("it is within {} other references and branches", kMaxNesting));
    }
    bool is_new = false;
    for (Shape& shape : shapes) {
        budget_.spend(4 + shape.sources.size() / 32);
        if (std::ranges::find(shape.sources, &schema) != shape.sources.end()) continue;
        shape.sources.push_back(&schema);
        is_new = true;
    }
    if (!is_new) return;

    Shapes nulls;  // OpenAPI's way to allow null, whatever the other keywords say
    if (is_true(member(schema, "nullable"))) nulls = copy(shapes);
    for (Shape& shape : nulls) {
        shape.types &= kNull;
        shape.has_type = true;
    }
    path_.push_back(&schema);
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
        budget_.spend(2 + 2 * shapes.size());
        apply(shapes, {&schema, keyword}, value);
    }
    path_.pop_back();
    append(shapes, std::move(nulls));
    std::erase_if(shapes,
                  [](const Shape& shape) { return shape.types == 0 || (shape.values && shape.values->empty()); });
}

void Reader::apply(Shapes& shapes, Site site, const Json& value) {
    const std::string_view keyword = site.keyword;
    if (value.is_null() && keyword != "const") return;
    if (keyword == "$ref") {
        apply_reference(shapes, site, value);
    } else if (keyword == "allOf" || keyword == "anyOf" || keyword == "oneOf") {
        apply_branches(shapes, site, value);
    } else if (keyword == "not") {
        for (Shape& shape : shapes) shape.rivals.push_back({&value, site});
    } else if (keyword == "if") {
        apply_condition(shapes, site, value);
    } else if (keyword == "dependentRequired" || keyword == "dependentSchemas" || keyword == "dependencies") {
        if (!value.is_object()) return add_gap(shapes, site, "it must be an object");
        for (const auto& [name, rest] : value.get_ref<const Json::object_t&>())
            apply_dependency(shapes, site, name, rest);
    } else if (keyword == "$id") {
        const bool has_own_definitions = site.schema->contains("$defs") || site.schema->contains("definitions");
        if (site.schema != &document_ && has_own_definitions) add_gap(shapes, site, "documents cannot be nested");
    } else {
        for (Shape& shape : shapes) apply_keyword(shape, site, value, patterns_, budget_);
    }
}

void Reader::apply_reference(Shapes& shapes, Site site, const Json& reference) {
    if (!reference.is_string()) return add_gap(shapes, site, "it must be a string");
    const auto& text = reference.get_ref<const std::string&>();
    if (const Json* target = resolve_reference(document_, text, budget_)) return narrow(shapes, *target, site);
    add_gap(shapes, site, fmt::format("'{}' is not a JSON pointer to a part of this schema", printable(text)));
}

void Reader::apply_branches(Shapes& shapes, Site site, const Json& branches) {
    if (!branches.is_array() || branches.empty()) return add_gap(shapes, site, "it must be a list of schemas");
    if (site.keyword == "allOf") {
        for (const Json& branch : branches) {
            budget_.spend(1);
            narrow(shapes, branch, site);
        }
        return;
    }
    Shapes all;
    for (const Json& branch : branches) {
        budget_.spend(1);
        Shapes taken = copy(shapes);
        narrow(taken, branch, site);
        for (Shape& shape : taken) {
            if (site.keyword != "oneOf") break;
            budget_.spend(4 * branches.size());
            for (const Json& other : branches) {
                if (&other != &branch) shape.rivals.push_back({&other, site});
            }
        }
        append(all, std::move(taken));
    }
    shapes = std::move(all);
}

void Reader::apply_condition(Shapes& shapes, Site site, const Json& condition) {
    const Json* consequence = member(*site.schema, "then");
    const Json* alternative = member(*site.schema, "else");
    if (consequence == nullptr && alternative == nullptr) return;
    Shapes others = copy(shapes);
    narrow(shapes, condition, site);
    if (consequence != nullptr) narrow(shapes, *consequence, {site.schema, "then"});
    for (Shape& shape : others) shape.rivals.push_back({&condition, site});
    if (alternative != nullptr) narrow(others, *alternative, {site.schema, "else"});
    append(shapes, std::move(others));
}

/// Either the member is absent, or it is there and so are its consequences.
void Reader::apply_dependency(Shapes& shapes, Site site, std::string_view name, const Json& consequence) {
    budget_.spend(1 + consequence.size() * (1 + shapes.size()));
    Shapes present = copy(shapes);
    for (Shape& shape : shapes) shape.forbidden.insert(name);
    for (Shape& shape : present) {
        shape.types &= kObject;
        shape.required.push_back(name);
        if (consequence.is_array()) apply_keyword(shape, {site.schema, "required"}, consequence, patterns_, budget_);
    }
    if (!consequence.is_array()) narrow(present, consequence, site);
    append(shapes, std::move(present));
}

}  // namespace vkserve::grammar
