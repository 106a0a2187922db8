#include "engine/grammar/text_automaton.h"

#include <algorithm>
#include <map>

namespace vkserve::grammar {
namespace {

using RuleState = AutomatonRules::State;
constexpr uint32_t kNowhere = TextAutomaton::kNowhere;

/// Drops the states from which nothing is accepted.
TextAutomaton trim(const TextAutomaton& automaton) {
    const std::vector<uint32_t> distances = automaton.distances();
    std::vector<uint32_t> renamed(automaton.states(), kNowhere);
    uint32_t kept = 0;
    for (uint32_t state = 0; state < automaton.states(); ++state) {
        if (distances[state] != kUnbounded) renamed[state] = kept++;
    }
    TextAutomaton result{.symbols = automaton.symbols};
    for (uint32_t state = 0; state < automaton.states(); ++state) {
        if (state > 0 && renamed[state] == kNowhere) continue;
        result.accepting.push_back(automaton.accepting[state]);
        for (size_t symbol = 0; symbol < automaton.symbols.size(); ++symbol) {
            const uint32_t next = automaton.next(state, symbol);
            result.table.push_back(next == kNowhere ? kNowhere : renamed[next]);
        }
    }
    return result;
}

/// A symbol for each character of the words, and one for all others.
std::vector<CodeSet> letters_of(const std::vector<std::u32string>& words, Budget& budget) {
    std::u32string letters;
    for (const std::u32string& word : words) letters += word;
    budget.spend(letters.size());
    std::ranges::sort(letters);
    letters.erase(std::unique(letters.begin(), letters.end()), letters.end());
    std::vector<CodeSet> sets;
    for (const char32_t letter : letters) sets.push_back(CodeSet::range(letter, letter));
    return partition(sets, budget);
}

}  // namespace

size_t TextAutomaton::symbol_of(char32_t code) const {
    return std::ranges::find_if(symbols, [&](const CodeSet& set) { return set.contains(code); }) - symbols.begin();
}

bool TextAutomaton::accepts(std::u32string_view text) const {
    uint32_t state = 0;
    for (const char32_t code : text) {
        state = next(state, symbol_of(code));
        if (state == kNowhere) return false;
    }
    return accepting[state];
}

bool TextAutomaton::accepts_nothing() const { return states() == 1 && !accepting[0]; }

std::vector<uint32_t> TextAutomaton::distances() const {
    std::vector<std::vector<uint32_t>> sources(states());
    std::vector<uint32_t> result(states(), kUnbounded);
    std::vector<uint32_t> queue;
    for (uint32_t state = 0; state < states(); ++state) {
        for (size_t symbol = 0; symbol < symbols.size(); ++symbol) {
            const uint32_t target = next(state, symbol);
            if (target == kNowhere) continue;
            if (sources[target].empty() || sources[target].back() != state) sources[target].push_back(state);
        }
        if (accepting[state]) {
            result[state] = 0;
            queue.push_back(state);
        }
    }
    for (size_t i = 0; i < queue.size(); ++i) {
        for (const uint32_t source : sources[queue[i]]) {
            if (result[source] != kUnbounded) continue;
            result[source] = result[queue[i]] + 1;
            queue.push_back(source);
        }
    }
    return result;
}

TextAutomaton explore(const AutomatonRules& rules, Budget& budget) {
    TextAutomaton automaton{.symbols = rules.symbols};
    std::map<RuleState, uint32_t> numbers{{rules.start, 0}};
    std::vector<const RuleState*> found{&numbers.begin()->first};
    RuleState state;
    for (size_t i = 0; i < found.size(); ++i) {
        if (found.size() > kMaxAutomatonStates) fail("it needs more than {} states", kMaxAutomatonStates);
        automaton.accepting.push_back(rules.accepts(*found[i]));
        for (size_t symbol = 0; symbol < rules.symbols.size(); ++symbol) {
            state = *found[i];
            budget.spend(1 + state.size() / 4);
            if (!rules.step(state, symbol)) {
                automaton.table.push_back(kNowhere);
                continue;
            }
            budget.spend(4 + state.size() / 2);
            const auto [entry, is_new] = numbers.try_emplace(state, found.size());
            if (is_new) found.push_back(&entry->first);
            automaton.table.push_back(entry->second);
        }
    }
    return trim(automaton);
}

TextAutomaton any_text() { return {.symbols = {CodeSet::all()}, .table = {0}, .accepting = {true}}; }

TextAutomaton one_of(std::vector<std::u32string> words, Budget& budget) {
    std::ranges::sort(words);
    // A state is a length, and the run of words that begin with the text so far.
    AutomatonRules rules{.symbols = letters_of(words, budget), .start = {0, 0, static_cast<uint32_t>(words.size())}};
    rules.step = [&](RuleState& state, size_t symbol) {
        const auto letter = [&](const std::u32string& word) {
            return state[0] < word.size() ? int64_t{word[state[0]]} : -1;
        };
        const auto run = std::ranges::equal_range(words.begin() + state[1], words.begin() + state[2],
                                                  int64_t{rules.symbols[symbol].first()}, {}, letter);
        state = {state[0] + 1, static_cast<uint32_t>(run.begin() - words.begin()),
                 static_cast<uint32_t>(run.end() - words.begin())};
        return !run.empty();
    };
    rules.accepts = [&](const RuleState& state) { return state[1] < state[2] && words[state[1]].size() == state[0]; };
    return explore(rules, budget);
}

TextAutomaton free_of(const std::vector<std::u32string>& markers, Budget& budget) {
    // A state is the longest end of the text that begins a marker.
    AutomatonRules rules{.symbols = letters_of(markers, budget)};
    rules.step = [&](RuleState& state, size_t symbol) {
        std::u32string text(state.begin(), state.end());
        text += rules.symbols[symbol].first();
        budget.spend(text.size() * markers.size());
        if (std::ranges::any_of(markers, [&](const auto& marker) { return text.ends_with(marker); })) return false;
        std::u32string_view end = text;
        const auto begins = [&](const std::u32string& marker) { return marker.starts_with(end); };
        while (!end.empty() && std::ranges::none_of(markers, begins)) end.remove_prefix(1);
        state.assign(end.begin(), end.end());
        return true;
    };
    rules.accepts = [](const RuleState&) { return true; };
    return explore(rules, budget);
}

TextAutomaton complement(const TextAutomaton& automaton, Budget& budget) {
    budget.spend(automaton.table.size());
    TextAutomaton result = automaton;
    const uint32_t sink = automaton.states();
    std::ranges::replace(result.table, kNowhere, sink);
    result.table.insert(result.table.end(), result.symbols.size(), sink);
    result.accepting.push_back(false);
    result.accepting.flip();
    if (result.distances()[0] == kUnbounded) {
        return {result.symbols, std::vector(result.symbols.size(), kNowhere), {false}};
    }
    return trim(result);
}

TextAutomaton intersect(const TextAutomaton& a, const TextAutomaton& b, Budget& budget) {
    std::vector<CodeSet> sets = a.symbols;
    sets.insert(sets.end(), b.symbols.begin(), b.symbols.end());
    AutomatonRules rules{.symbols = partition(sets, budget), .start = {0, 0}};
    std::vector<std::pair<size_t, size_t>> origins;
    for (const CodeSet& symbol : rules.symbols) {
        budget.spend(sets.size() / 2);
        origins.emplace_back(a.symbol_of(symbol.first()), b.symbol_of(symbol.first()));
    }
    rules.step = [&](RuleState& state, size_t symbol) {
        state = {a.next(state[0], origins[symbol].first), b.next(state[1], origins[symbol].second)};
        return state[0] != kNowhere && state[1] != kNowhere;
    };
    rules.accepts = [&](const RuleState& state) { return a.accepting[state[0]] && b.accepting[state[1]]; };
    return explore(rules, budget);
}

TextAutomaton minimize(const TextAutomaton& automaton, Budget& budget) {
    std::vector<uint32_t> leader(automaton.states());  // the first state of each state's class
    while (true) {
        budget.spend(2 * automaton.table.size());
        std::map<RuleState, uint32_t> leaders;
        std::vector<uint32_t> refined;
        for (uint32_t state = 0; state < automaton.states(); ++state) {
            RuleState behaviour{automaton.accepting[state] ? 1U : 0U};
            for (size_t symbol = 0; symbol < automaton.symbols.size(); ++symbol) {
                const uint32_t next = automaton.next(state, symbol);
                behaviour.push_back(next == kNowhere ? kNowhere : leader[next]);
            }
            refined.push_back(leaders.try_emplace(std::move(behaviour), state).first->second);
        }
        if (refined == leader) break;
        leader = std::move(refined);
    }
    const auto step = [&](RuleState& state, size_t symbol) {
        const uint32_t next = automaton.next(state[0], symbol);
        if (next != kNowhere) state[0] = leader[next];
        return next != kNowhere;
    };
    return explore(
        {automaton.symbols, {0}, step, [&](const RuleState& state) { return automaton.accepting[state[0]]; }}, budget);
}

}  // namespace vkserve::grammar
