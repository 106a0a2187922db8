#pragma once

#include <map>
#include <vector>

#include "engine/grammar/schema/keywords.h"

namespace vkserve::grammar {

using Shapes = std::vector<Shape>;

/// Turns schemas into shapes. It looks at one value at a time, so the schemas of members and items stay unread.
class Reader {
public:
    Reader(const Json& document, Budget& budget) : document_(document), budget_(budget), patterns_(budget) {}

    /// A value satisfies the terms if it fits any of these, which last as long as the reader.
    const Shapes& read(const Terms& terms);

    /// The schema that this one only refers to, or else itself.
    const Json* dereference(const Json* schema);

    Patterns& patterns() { return patterns_; }
    Budget& budget() { return budget_; }

private:
    void narrow(Shapes& shapes, const Json& schema, Site from);
    void apply(Shapes& shapes, Site site, const Json& value);
    void apply_reference(Shapes& shapes, Site site, const Json& reference);
    void apply_branches(Shapes& shapes, Site site, const Json& branches);
    void apply_condition(Shapes& shapes, Site site, const Json& condition);
    void apply_dependency(Shapes& shapes, Site site, std::string_view name, const Json& consequence);
    void add_gap(Shapes& shapes, Site site, const std::string& reason);
    Shapes copy(const Shapes& shapes);

    const Json& document_;
    Budget& budget_;
    Patterns patterns_;
    std::map<Terms, Shapes> read_;
    std::vector<const Json*> path_;  // the schemas being applied, from the outermost on
};

}  // namespace vkserve::grammar
