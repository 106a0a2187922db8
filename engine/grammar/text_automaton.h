#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/grammar/code_set.h"

namespace vkserve::grammar {

/// A deterministic automaton over characters. Unlike grammars, these can be intersected and complemented.
/// It starts in state 0, and every other state leads to one that accepts.
struct TextAutomaton {
    static constexpr uint32_t kNowhere = UINT32_MAX;

    std::vector<CodeSet> symbols;  // each character is in exactly one
    std::vector<uint32_t> table;   // [state][symbol]: the next state, or kNowhere
    std::vector<bool> accepting;   // [state]

    [[nodiscard]] uint32_t states() const { return accepting.size(); }
    [[nodiscard]] uint32_t next(uint32_t state, size_t symbol) const { return table[state * symbols.size() + symbol]; }
    [[nodiscard]] size_t symbol_of(char32_t code) const;
    [[nodiscard]] bool accepts(std::u32string_view text) const;
    [[nodiscard]] bool accepts_nothing() const;

    /// For each state, the fewest characters that lead to acceptance, or kUnbounded.
    [[nodiscard]] std::vector<uint32_t> distances() const;
};

/// An automaton given by rules, whose states are lists of numbers.
struct AutomatonRules {
    using State = std::vector<uint32_t>;

    std::vector<CodeSet> symbols;
    State start;
    std::function<bool(State&, size_t symbol)> step;  // false if the symbol leads nowhere
    std::function<bool(const State&)> accepts;
};

/// Fails if there are more than kMaxAutomatonStates, as do all that follow.
TextAutomaton explore(const AutomatonRules& rules, Budget& budget);

TextAutomaton any_text();
TextAutomaton one_of(std::vector<std::u32string> words, Budget& budget);
TextAutomaton free_of(const std::vector<std::u32string>& markers, Budget& budget);
TextAutomaton complement(const TextAutomaton& automaton, Budget& budget);
TextAutomaton intersect(const TextAutomaton& a, const TextAutomaton& b, Budget& budget);

/// Merges the states that no text tells apart. It takes a pass for each character of the longest text needed for that.
TextAutomaton minimize(const TextAutomaton& automaton, Budget& budget);

}  // namespace vkserve::grammar
