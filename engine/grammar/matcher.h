#pragma once

#include <array>
#include <deque>
#include <vector>

#include "engine/base/constraint.h"
#include "engine/grammar/stacks.h"

namespace vkserve::grammar {

/// All that can happen next to one stack.
struct State {
    struct ByteWay {
        ByteSet bytes;
        StackId target;  // may be kDead
    };
    struct TokenWay {
        Token token;
        bool negated;  // for every token but that one
        StackId target;
    };

    std::vector<ByteWay> byte_ways;  // each byte is in exactly one
    std::array<uint8_t, 256> way_of{};
    std::vector<TokenWay> token_ways;
    bool may_end = false;
    TokenMask mask;  // kept here by whoever computes it

    [[nodiscard]] StackId after(uint8_t byte) const { return byte_ways[way_of[byte]].target; }
};

/// A deterministic automaton for a grammar, whose states are stacks. It is built as far as it is used, by one thread
/// at a time. Any call may fail at a limit, and leaves the matcher usable.
class Matcher {
public:
    /// `reach` is the length in bytes of the longest token.
    Matcher(const Grammar& grammar, uint32_t reach) : grammar_(grammar), stacks_(grammar, reach) {}

    /// Grants the work of one step.
    void begin_step() { budget_ = step_budget(); }

    StackId start() { return stacks_.push(first_frame(grammar_.root, kFinished)); }
    StackId unite(std::vector<StackId>& stacks) { return stacks_.unite(stacks, budget_); }
    StackId import(const Matcher& other, StackId stack) { return stacks_.import(other.stacks_, stack, budget_); }
    [[nodiscard]] StackId relaxed(StackId stack) const { return stacks_.relaxed(stack); }

    /// It lives as long as the matcher.
    State& state(StackId stack) {
        return stack < state_of_.size() && state_of_[stack] != nullptr ? *state_of_[stack] : expand(stack);
    }

    void keep_mask(State& state, TokenMask mask);
    [[nodiscard]] size_t bytes() const { return stacks_.bytes() + state_bytes_; }

private:
    static Budget step_budget() {
        return {kMaxStepWork, "the grammar is too ambiguous: one token takes too much work"};
    }

    State& expand(StackId stack);
    bool resume(StackId stack);
    void descend();
    bool open(const Frame& frame);
    bool open_sequence(const Frame& frame);
    bool open_walk(const Frame& frame);
    void enter(uint32_t rule, StackId below);
    void divide_bytes(State& state);
    [[nodiscard]] Frame first_frame(uint32_t rule, StackId below) const;

    const Grammar& grammar_;
    Stacks stacks_;
    Budget budget_ = step_budget();
    std::deque<State> states_;
    std::vector<State*> state_of_;  // [stack]
    size_t state_bytes_ = 0;

    // Used within one expansion.
    uint64_t expansion_ = 0;
    std::vector<uint64_t> resumed_in_;  // [stack]: the last expansion that resumed it
    std::vector<uint64_t> entered_;     // a heap of a rule's rank, in the high half, and the stack below it
    std::vector<State::ByteWay> byte_leaves_;
    std::vector<State::TokenWay> token_leaves_;
    std::vector<ByteSet> classes_;
    std::vector<StackId> scratch_;
};

}  // namespace vkserve::grammar
