#include "server/chat/output/budget.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/chat/output/parser.h"

namespace vkserve::chat {
namespace {

bool allows(const TokenMask& mask, size_t token) {
    return !mask || (token / 32 < mask->size() && ((*mask)[token / 32] >> (token % 32) & 1U) != 0);
}

class Budget final : public Constraint {
public:
    Budget(std::unique_ptr<Constraint> inner, uint32_t budget, const std::shared_ptr<const Plan>& plan,
           const Tokenizer& tokenizer)
        : inner_(std::move(inner)),
          parser_(plan->format->make_parser(plan)),
          tokenizer_(tokenizer),
          closing_(
              tokenizer.encode(plan->format->markers.spell(plan->format->reasoning.closing), {.parse_special = true})),
          left_(budget) {}

    TokenMask allowed() override {
        TokenMask mask = inner_->allowed();
        if (!must_close()) return mask;
        const auto token = static_cast<size_t>(closing_[closed_]);
        if (!allows(mask, token)) return mask;  // in the middle of a character, or of a call
        auto only = std::make_shared<std::vector<uint32_t>>(token / 32 + 1);
        only->back() = 1U << (token % 32);
        return only;
    }

    void accept(Token token) override {
        inner_->accept(token);
        if (must_close()) {
            closed_ = token == closing_[closed_] ? (closed_ + 1) % closing_.size() : 0;
        } else if (parser_->is_reasoning()) {
            --left_;
        }
        std::vector<TurnPart> unused;
        if (tokenizer_.is_control(token)) {
            parser_->add_control(tokenizer_.bytes(token), unused);
        } else {
            parser_->add_text(tokenizer_.bytes(token), unused);
        }
    }

    /// A token spends at most one of the budget, so the inner masks hold for as long as some would be left.
    std::vector<TokenMask> look_ahead(std::span<const Token> draft) override {
        if (parser_->is_past_reasoning()) return inner_->look_ahead(draft);
        return inner_->look_ahead(draft.first(std::min<size_t>(draft.size(), std::max(left_, 1U) - 1)));
    }

private:
    [[nodiscard]] bool must_close() const { return left_ == 0 && parser_->is_reasoning() && !closing_.empty(); }

    std::unique_ptr<Constraint> inner_;
    std::unique_ptr<Parser> parser_;  // tells where the model is; pieces of characters do it no harm
    const Tokenizer& tokenizer_;
    std::vector<Token> closing_;
    size_t closed_ = 0;  // tokens of `closing_`
    uint32_t left_;
};

}  // namespace

ConstraintMaker with_reasoning_budget(ConstraintMaker inner, uint32_t budget, std::shared_ptr<const Plan> plan,
                                      const Tokenizer& tokenizer) {
    return [inner = std::move(inner), budget, plan = std::move(plan), &tokenizer] {
        return std::make_unique<Budget>(inner(), budget, plan, tokenizer);
    };
}

}  // namespace vkserve::chat
