#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "engine/base/constraint.h"
#include "engine/grammar/masks.h"
#include "server/chat/output/plan.h"

namespace vkserve::chat {

/// Compiles the grammars of one model's turns. It keeps the latest, with the masks that they have found, since agents
/// send the same tools on every turn. Any number of threads may use one.
class Grammars {
public:
    /// Both must outlive it.
    Grammars(const Tokenizer& tokenizer, const grammar::TokenIndex& index) : tokenizer_(&tokenizer), index_(&index) {}

    /// Fails for an `answer_schema` that cannot be enforced, but never for a tool.
    [[nodiscard]] ConstraintMaker for_plan(const Plan& plan, const Json* answer_schema) const;

    [[nodiscard]] ConstraintMaker for_gbnf(const std::string& gbnf) const;

private:
    struct Entry {
        std::string key;
        ConstraintMaker maker;
    };

    ConstraintMaker remembered(std::string key,
                               const std::function<std::shared_ptr<const grammar::Grammar>()>& compile) const;

    const Tokenizer* tokenizer_;
    const grammar::TokenIndex* index_;
    mutable std::mutex mutex_;
    mutable std::list<Entry> entries_;  // the most recently used first
};

}  // namespace vkserve::chat
