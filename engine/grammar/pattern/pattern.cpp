#include "engine/grammar/pattern/pattern.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "engine/grammar/pattern/syntax.h"

namespace vkserve::grammar {
namespace {

using Kind = Expression::Kind;
using State = AutomatonRules::State;

constexpr size_t kMaxInstructions = 10 * kMaxAutomatonStates;

/// Turns a pattern into a program with many threads, and each set of threads that can arise into a state.
/// A look-ahead is an automaton of its own, which a thread that has passed it must satisfy with the rest of the text.
class PatternCompiler {
public:
    PatternCompiler(const PatternSyntax& syntax, Budget& budget)
        : syntax_(syntax), budget_(budget), symbols_(partition(syntax.sets, budget)) {}

    TextAutomaton compile() {
        const uint32_t body = emit(syntax_.root, kAccept);
        const uint32_t search = add({Op::kFork, 0, body});
        const uint32_t skip = add({Op::kAnyCharacter, search});
        program_[search].next = skip;
        return determinize(search, true);
    }

private:
    enum class Op : uint8_t { kAccept, kCharacter, kAnyCharacter, kFork, kAtStart, kLook };
    struct Instruction {
        Op op;
        uint32_t next = 0;
        uint32_t other = 0;  // the set of kCharacter; the second branch of kFork
        const Expression* look = nullptr;
    };
    static constexpr uint32_t kAccept = 0;  // which takes any further text

    using Duty = std::pair<uint32_t, uint32_t>;    // a look-ahead's automaton and its state
    using Thread = std::pair<uint32_t, uint32_t>;  // an instruction and a list in duties_

    uint32_t add(const Instruction& instruction) {
        if (program_.size() > kMaxInstructions) fail("its repeats are too large");
        program_.push_back(instruction);
        return program_.size() - 1;
    }

    /// Returns where the instructions start that match the expression and go on at `next`.
    uint32_t emit(const Expression& expression, uint32_t next) {
        budget_.spend(1);
        switch (expression.kind) {
            case Kind::kCharacter:
                return add({Op::kCharacter, next, expression.set});
            case Kind::kStart:
                return add({Op::kAtStart, next});
            case Kind::kSequence:
                for (size_t i = expression.parts.size(); i-- > 0;) next = emit(expression.parts[i], next);
                return next;
            case Kind::kChoice: {
                uint32_t start = emit(expression.parts[0], next);
                for (size_t i = 1; i < expression.parts.size(); ++i) {
                    start = add({Op::kFork, start, emit(expression.parts[i], next)});
                }
                return start;
            }
            case Kind::kRepeat:
                return emit_repeat(expression.parts[0], expression.count, next);
            default:
                return add({Op::kLook, next, 0, &expression});
        }
    }

    uint32_t emit_repeat(const Expression& part, Count count, uint32_t next) {
        if (count.least > kMaxInstructions) fail("its repeats are too large");
        uint32_t start = next;
        if (count.most == kUnbounded) {
            start = add({Op::kFork, next});
            const uint32_t body = emit(part, start);
            program_[start].other = body;
        } else {
            for (uint32_t i = count.least; i < count.most; ++i) start = add({Op::kFork, next, emit(part, start)});
        }
        for (uint32_t i = 0; i < count.least; ++i) start = emit(part, start);
        return start;
    }

    /// The index in looks_ of the automaton for the texts that may follow `look`.
    uint32_t automaton_of(const Expression& look, bool at_start) {
        const std::pair key(look.kind == Kind::kEnd ? nullptr : &look, at_start);
        if (const auto known = look_numbers_.find(key); known != look_numbers_.end()) return known->second;
        TextAutomaton automaton{symbols_, std::vector(symbols_.size(), TextAutomaton::kNowhere), {true}};
        if (look.kind != Kind::kEnd) automaton = determinize(emit(look.parts[0], kAccept), at_start);
        looks_.push_back(look.kind == Kind::kNotAhead ? complement(automaton, budget_) : std::move(automaton));
        return look_numbers_[key] = looks_.size() - 1;
    }

    uint32_t number_of(std::vector<Duty> duties) {
        budget_.spend(2 + duties.size() * (1 + symbols_.size() / 16));
        std::erase_if(duties, [&](Duty duty) {  // those that any text fulfils
            const TextAutomaton& look = looks_[duty.first];
            const auto row = look.table.begin() + duty.second * symbols_.size();
            const auto stays = [&](uint32_t next) { return next == duty.second; };
            return look.accepting[duty.second] && std::all_of(row, row + symbols_.size(), stays);
        });
        std::ranges::sort(duties);
        duties.erase(std::unique(duties.begin(), duties.end()), duties.end());
        const auto [entry, is_new] = duty_numbers_.try_emplace(duties, duties_.size());
        if (is_new) duties_.push_back(std::move(duties));
        return entry->second;
    }

    std::optional<uint32_t> advance_duties(uint32_t number, size_t symbol) {
        if (number == 0) return 0;
        std::vector<Duty> duties = duties_[number];
        for (auto& [look, state] : duties) {
            state = looks_[look].next(state, symbol);
            if (state == TextAutomaton::kNowhere) return {};
        }
        return number_of(std::move(duties));
    }

    /// Runs the threads until each waits for a character, and lists them in order.
    State settle(std::vector<Thread> running, bool at_start) {
        std::set<Thread> seen;
        while (!running.empty()) {
            const auto [at, duties] = running.back();
            running.pop_back();
            budget_.spend(3);
            if (at == kAccept && duties == 0) return {kAccept, 0};
            if (!seen.emplace(at, duties).second) continue;
            if (seen.size() > kMaxInstructions) fail("its look-aheads are too complex");
            const Instruction instruction = program_[at];
            if (instruction.op == Op::kFork) {
                running.insert(running.end(), {{instruction.next, duties}, {instruction.other, duties}});
            } else if (instruction.op == Op::kAtStart && at_start) {
                running.emplace_back(instruction.next, duties);
            } else if (instruction.op == Op::kLook) {
                std::vector<Duty> more = duties_[duties];
                more.emplace_back(automaton_of(*instruction.look, at_start), 0);
                running.emplace_back(instruction.next, number_of(std::move(more)));
            }
        }
        State waiting;
        for (const auto& [at, duties] : seen) {
            if (program_[at].op < Op::kFork) waiting.insert(waiting.end(), {at, duties});
        }
        return waiting;
    }

    TextAutomaton determinize(uint32_t start, bool at_start) {
        AutomatonRules rules{symbols_, settle({{start, 0}}, at_start)};
        // Neighbouring symbols often move the same threads.
        std::vector<Thread> last_moved;
        State last_settled;
        rules.step = [&](State& state, size_t symbol) {
            std::vector<Thread> moved;
            for (size_t i = 0; i < state.size(); i += 2) {
                const Instruction& instruction = program_[state[i]];
                const char32_t sample = symbols_[symbol].first();
                if (instruction.op == Op::kCharacter && !syntax_.sets[instruction.other].contains(sample)) continue;
                if (const auto duties = advance_duties(state[i + 1], symbol))
                    moved.emplace_back(instruction.next, *duties);
            }
            if (moved != last_moved) last_settled = settle(last_moved = moved, false);
            state = last_settled;
            return !state.empty();
        };
        rules.accepts = [&](const State& state) {
            const auto is_fulfilled = [&](Duty duty) { return bool{looks_[duty.first].accepting[duty.second]}; };
            for (size_t i = 0; i < state.size() && state[i] == kAccept; i += 2) {
                if (std::ranges::all_of(duties_[state[i + 1]], is_fulfilled)) return true;
            }
            return false;
        };
        return explore(rules, budget_);
    }

    const PatternSyntax& syntax_;
    Budget& budget_;
    std::vector<CodeSet> symbols_;
    std::vector<Instruction> program_{{Op::kAccept, kAccept}};
    std::deque<TextAutomaton> looks_;
    std::map<std::pair<const Expression*, bool>, uint32_t> look_numbers_;
    std::vector<std::vector<Duty>> duties_{1};  // the first list is empty
    std::map<std::vector<Duty>, uint32_t> duty_numbers_{{std::vector<Duty>(), 0}};
};

}  // namespace

TextAutomaton compile_pattern(std::string_view pattern, Budget& budget) {
    const Allowance allowance(budget, kMaxPatternWork);
    return PatternCompiler(parse_pattern(pattern, budget), budget).compile();
}

}  // namespace vkserve::grammar
