#include "engine/grammar/masks.h"

#include <algorithm>
#include <mutex>

#include "engine/grammar/token_search.h"

namespace vkserve::grammar {
namespace {

/// What the sequences of one grammar have in common.
struct Shared {
    const Tokenizer& tokenizer;
    const TokenGroups& vocabulary;
    std::shared_ptr<const Grammar> grammar;
    std::mutex mutex;                  // for all matchers of this grammar
    std::shared_ptr<Matcher> matcher;  // the newest
};

class GrammarConstraint final : public Constraint {
public:
    explicit GrammarConstraint(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

    TokenMask allowed() override {
        const std::lock_guard lock(shared_->mutex);
        begin_step();
        const StackId stack = matcher_->relaxed(stack_);
        State& state = matcher_->state(stack);
        if (state.mask) return state.mask;

        TokenBits bits = find_spelled_tokens(*matcher_, stack, shared_->vocabulary);
        for (const State::TokenWay& way : state.token_ways) allow(way, bits);
        if (state.may_end) {
            for (const Token token : shared_->tokenizer.end_tokens()) set_bit(bits, token);
        }
        if (std::ranges::all_of(bits, [](uint32_t word) { return word == 0; })) {
            fail("the model has no token that the grammar can go on with");
        }
        matcher_->keep_mask(state, std::make_shared<const TokenBits>(std::move(bits)));
        return state.mask;
    }

    void accept(Token token) override {
        const std::lock_guard lock(shared_->mutex);
        begin_step();
        const State& state = matcher_->state(stack_);
        std::vector<StackId> targets;
        if (is_among(shared_->vocabulary.spelled, token)) targets.push_back(after(shared_->tokenizer.bytes(token)));
        for (const State::TokenWay& way : state.token_ways) {
            const bool is_other = way.token != token && is_among(shared_->vocabulary.nameable, token);
            if (way.negated ? is_other : way.token == token) targets.push_back(way.target);
        }
        if (state.may_end && shared_->tokenizer.ends_generation(token)) targets.push_back(kFinished);
        const StackId next = matcher_->unite(targets);
        if (next == kDead) fail("the grammar does not allow token {} here", token);
        stack_ = next;
    }

    std::vector<TokenMask> look_ahead(std::span<const Token> draft) override {
        std::vector<TokenMask> masks;
        GrammarConstraint scout = *this;
        try {
            for (const Token token : draft) {
                scout.accept(token);
                masks.push_back(scout.allowed());
            }
        } catch (const Error&) {
            return masks;  // if the sequence does get there, it meets the same error itself
        }
        return masks;
    }

private:
    static bool is_among(const TokenBits& bits, Token token) {
        return static_cast<size_t>(token) < 32 * bits.size() && has_bit(bits, token);
    }

    /// A matcher only grows. When it is full a new one takes its place, to which each sequence brings its own stack.
    void begin_step() {
        std::shared_ptr<Matcher>& newest = shared_->matcher;
        if (!newest || newest->bytes() > kMatcherCacheBytes) {
            newest = std::make_shared<Matcher>(*shared_->grammar, shared_->vocabulary.reach);
        }
        newest->begin_step();
        if (matcher_ == newest) return;
        const size_t before = newest->bytes();
        stack_ = matcher_ ? newest->import(*matcher_, stack_) : newest->start();
        matcher_ = newest;
        if (newest->bytes() - before > kMatcherCacheBytes / 2) {
            fail("the grammar is too ambiguous: its state takes more than {} MiB", kMatcherCacheBytes >> 21);
        }
    }

    StackId after(std::string_view bytes) {
        StackId stack = stack_;
        for (const char byte : bytes) stack = matcher_->state(stack).after(static_cast<uint8_t>(byte));
        return stack;
    }

    void allow(const State::TokenWay& way, TokenBits& bits) const {
        const TokenBits& nameable = shared_->vocabulary.nameable;
        if (way.negated) {
            for (size_t word = 0; word < bits.size(); ++word) {
                const uint32_t left_out = static_cast<size_t>(way.token) / 32 == word ? 1U << (way.token % 32) : 0;
                bits[word] |= nameable[word] & ~left_out;
            }
        } else if (is_among(nameable, way.token) || shared_->tokenizer.ends_generation(way.token)) {
            set_bit(bits, way.token);
        }
    }

    std::shared_ptr<Shared> shared_;
    std::shared_ptr<Matcher> matcher_;  // in which stack_ has its meaning
    StackId stack_ = kDead;
};

}  // namespace

struct TokenIndex::Parts {
    const Tokenizer& tokenizer;
    std::once_flag once;
    std::unique_ptr<const TokenGroups> vocabulary;  // made for the first grammar, so that start-up does not wait
};

TokenIndex::TokenIndex(const Tokenizer& tokenizer) : parts_(new Parts{tokenizer}) {}

TokenIndex::~TokenIndex() = default;

ConstraintMaker TokenIndex::constrain(std::shared_ptr<const Grammar> grammar) const {
    std::call_once(parts_->once, [&] { parts_->vocabulary = std::make_unique<TokenGroups>(parts_->tokenizer); });
    const auto shared = std::make_shared<Shared>(parts_->tokenizer, *parts_->vocabulary, std::move(grammar));
    return [shared] { return std::make_unique<GrammarConstraint>(shared); };
}

}  // namespace vkserve::grammar
