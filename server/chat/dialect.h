#pragma once

#include <memory>
#include <string_view>

#include "engine/grammar/masks.h"
#include "engine/text/tokenizer.h"
#include "server/chat/chat_template.h"
#include "server/chat/turn.h"

namespace vkserve {

/// How one model writes its reasoning and its tool calls, as its template shows. Any number of threads may use one.
class Dialect {
public:
    /// All three must outlive it.
    Dialect(const ChatTemplate& chat_template, const Tokenizer& tokenizer, const grammar::TokenIndex& index);
    ~Dialect();

    /// The format of tool calls, such as "Hermes" or "generic".
    [[nodiscard]] std::string_view name() const;

    /// The prompt of prepare(), without the work on a grammar.
    [[nodiscard]] ChatPrompt prompt(const ChatInput& input, const TurnRules& rules) const;

    /// Any Error is the request's fault, and is for the client to read.
    [[nodiscard]] Turn prepare(const ChatInput& input, const TurnRules& rules) const;

private:
    struct Parts;
    std::unique_ptr<const Parts> parts_;
};

}  // namespace vkserve
