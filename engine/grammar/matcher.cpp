#include "engine/grammar/matcher.h"

#include <algorithm>
#include <utility>

namespace vkserve::grammar {

void Matcher::keep_mask(State& state, TokenMask mask) {
    state_bytes_ += mask->size() * sizeof(uint32_t);
    state.mask = std::move(mask);
}

Frame Matcher::first_frame(uint32_t rule, StackId below) const { return {rule, 0, grammar_.rules[rule].count, below}; }

State& Matcher::expand(StackId stack) {
    if (bytes() > kMaxMatcherBytes) {
        fail("the grammar is too ambiguous: one token takes more than {} MiB", kMaxMatcherBytes >> 20);
    }
    entered_.clear();
    byte_leaves_.clear();
    token_leaves_.clear();

    State state;
    state.may_end = resume(stack);
    descend();
    divide_bytes(state);
    state.token_ways = token_leaves_;

    state_bytes_ += sizeof(State) + state.byte_ways.size() * sizeof(State::ByteWay) +
                    state.token_ways.size() * sizeof(State::TokenWay);
    state_of_.resize(stacks_.size());
    return *(state_of_[stack] = &states_.emplace_back(std::move(state)));
}

/// Opens the stack's top frames, and those below any that can end here. Returns whether the whole stack can.
bool Matcher::resume(StackId stack) {
    ++expansion_;
    resumed_in_.resize(stacks_.size());
    scratch_ = {stack};
    while (!scratch_.empty()) {
        const StackId next = scratch_.back();
        scratch_.pop_back();
        budget_.spend(1);
        if (std::exchange(resumed_in_[next], expansion_) == expansion_ || next == kFinished) continue;
        if (stacks_.is_union(next)) {
            const auto members = stacks_.members(next);
            scratch_.insert(scratch_.end(), members.begin(), members.end());
        } else if (const Frame frame = stacks_.top(next); open(frame)) {
            scratch_.push_back(frame.below);
        }
    }
    return resumed_in_[kFinished] == expansion_;
}

/// Opens each entered rule once, on the union of all that entered it. By rank, those have all been opened before.
void Matcher::descend() {
    while (!entered_.empty()) {
        const uint64_t rank = entered_.front() >> 32;
        scratch_.clear();
        while (!entered_.empty() && entered_.front() >> 32 == rank) {
            scratch_.push_back(static_cast<StackId>(entered_.front()));
            std::ranges::pop_heap(entered_);
            entered_.pop_back();
        }
        open(first_frame(grammar_.by_rank[rank], unite(scratch_)));
    }
}

/// Asks for a match of `rule` that is not empty. Its user sees to the empty one.
void Matcher::enter(uint32_t rule, StackId below) {
    budget_.spend(4);
    entered_.push_back(uint64_t{grammar_.rules[rule].rank} << 32 | below);
    std::ranges::push_heap(entered_);
}

/// Notes the leaves and enters the rules that the frame can go on with. Returns whether it can also end here.
bool Matcher::open(const Frame& frame) {
    const Rule& rule = grammar_.rules[frame.rule];
    switch (rule.kind) {
        case RuleKind::kByte:
            byte_leaves_.push_back({grammar_.byte_sets[rule.detail], frame.below});
            return false;
        case RuleKind::kLiteral: {
            const auto byte = static_cast<uint8_t>(grammar_.text[rule.detail + frame.place]);
            const Frame rest{frame.rule, frame.place + 1, {}, frame.below};
            byte_leaves_.push_back(
                {ByteSet::range(byte, byte), rest.place < rule.size ? stacks_.push(rest) : rest.below});
            return false;
        }
        case RuleKind::kToken:
        case RuleKind::kOtherToken:
            token_leaves_.push_back({static_cast<Token>(rule.detail), rule.kind == RuleKind::kOtherToken, frame.below});
            return false;
        case RuleKind::kSequence:
            return open_sequence(frame);
        case RuleKind::kChoice:
            for (const uint32_t part : grammar_.parts_of(rule)) enter(part, frame.below);
            return rule.nullable;
        case RuleKind::kRepeat: {
            const Frame rest{frame.rule, 0, frame.count.after(1), frame.below};
            enter(grammar_.parts[rule.first_part], rest.count.most > 0 ? stacks_.push(rest) : rest.below);
            return frame.count.least == 0;
        }
        case RuleKind::kWalk:
            return open_walk(frame);
    }
    return false;
}

bool Matcher::open_sequence(const Frame& frame) {
    const auto parts = grammar_.parts_of(grammar_.rules[frame.rule]);
    for (uint32_t place = frame.place; place < parts.size(); ++place) {
        // The last part stands for itself, so sequences that end alike share their states.
        const size_t left = parts.size() - place - 1;
        const Frame rest =
            left == 1 ? first_frame(parts.back(), frame.below) : Frame{frame.rule, place + 1, {}, frame.below};
        enter(parts[place], left > 0 ? stacks_.push(rest) : frame.below);
        if (!grammar_.rules[parts[place]].nullable) return false;
    }
    return true;
}

bool Matcher::open_walk(const Frame& frame) {
    const Walk& walk = grammar_.walks[grammar_.rules[frame.rule].detail];
    if (frame.count.most > 0) {
        const Count left = frame.count.after(1);
        for (const auto [rule, target] : walk.edges[frame.place]) {
            if (walk.can_finish(target, left)) enter(rule, stacks_.push({frame.rule, target, left, frame.below}));
        }
    }
    return frame.count.least == 0 && walk.accepting[frame.place];
}

/// Makes a way for each class of bytes that the same leaves take.
void Matcher::divide_bytes(State& state) {
    classes_ = {~ByteSet()};
    for (const auto& leaf : byte_leaves_) {
        budget_.spend(1 + classes_.size() / 4);
        for (size_t i = 0, known = classes_.size(); i < known; ++i) {
            const ByteSet inside = classes_[i] & leaf.bytes;
            if (inside.empty() || inside == classes_[i]) continue;
            classes_[i] = classes_[i] & ~inside;
            classes_.push_back(inside);
        }
    }
    state.byte_ways.reserve(classes_.size());
    for (const ByteSet& bytes : classes_) {
        budget_.spend(2 + byte_leaves_.size() / 8);
        const unsigned sample = bytes.first();
        scratch_.clear();
        for (const auto& leaf : byte_leaves_) {
            if (leaf.bytes.contains(sample)) scratch_.push_back(leaf.target);
        }
        const auto way = static_cast<uint8_t>(state.byte_ways.size());
        if (way > 0) bytes.for_each([&](unsigned byte) { state.way_of[byte] = way; });
        state.byte_ways.push_back({bytes, unite(scratch_)});
    }
}

}  // namespace vkserve::grammar
