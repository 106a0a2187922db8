#pragma once

#include <deque>
#include <map>
#include <string>

#include "engine/grammar/schema/shape.h"

namespace vkserve::grammar {

/// Owns the automata that shapes point to.
class Patterns {
public:
    explicit Patterns(Budget& budget) : budget_(budget) {}

    /// Fails as compile_pattern() does.
    const TextAutomaton* compile(const std::string& pattern);
    const TextAutomaton* keep(TextAutomaton automaton) { return &kept_.emplace_back(std::move(automaton)); }

    /// The texts that all of them take.
    const TextAutomaton* common(const std::vector<const TextAutomaton*>& automata);

private:
    Budget& budget_;
    std::deque<TextAutomaton> kept_;
    std::map<std::string, const TextAutomaton*> compiled_;
    std::map<std::string, std::string> failures_;
    std::map<std::vector<const TextAutomaton*>, const TextAutomaton*> intersections_;
};

/// Narrows a shape by a keyword that is about the value itself, as opposed to one that brings in other schemas for it.
/// One that is broken or not supported becomes a gap. Annotations and unknown keywords change nothing.
void apply_keyword(Shape& shape, Site site, const Json& value, Patterns& patterns, Budget& budget);

}  // namespace vkserve::grammar
