#pragma once

#include <deque>
#include <map>
#include <set>

#include "engine/grammar/schema/reader.h"
#include "engine/grammar/schema/spelling.h"

namespace vkserve::grammar {

/// Adds the rules for one schema. Each list of terms becomes a rule that is declared when it is first needed and
/// defined later, so that neither recursion in the schema nor its depth becomes recursion here.
class SchemaCompiler {
public:
    /// With `rescue`, a part of the schema that no value satisfies takes any value, and is reported.
    SchemaCompiler(Builder& builder, const Json& schema, const SchemaOptions& options, bool rescue);

    Node compile();

private:
    struct Entry {
        Node content;
        bool required;
    };

    Node rule_for(const Terms& terms);
    Node define(const Terms& terms);
    Node add_shape(const Shape& shape);
    Node add_numbers(const Shape& shape);
    Node add_strings(const Shape& shape);

    // In containers.cpp.
    Node add_arrays(const Shape& shape);
    std::optional<Node> add_unique_items(const Shape& shape);
    Node add_objects(const Shape& shape);
    std::optional<Node> add_other_members(const Shape& shape, const std::vector<std::string_view>& declared);
    Node add_other_keys(const Shape& shape, const TextAutomaton& texts);
    Node add_in_order(const std::vector<Entry>& entries, std::optional<Node> other, Count count);

    /// Fails in strict mode.
    void report(const Gap& gap);
    [[nodiscard]] bool is_strict() const { return options_.loosened == nullptr; }

    Builder& builder_;
    const Json& schema_;
    const SchemaOptions& options_;
    bool rescue_;
    const Json& document_;
    Reader reader_;
    Spelling spelling_;
    std::map<Terms, Node> rules_;
    std::deque<Terms> undefined_;
    std::set<Site> reported_;
};

}  // namespace vkserve::grammar
