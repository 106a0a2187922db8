#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/delta.h"
#include "server/api/output_text.h"
#include "server/chat/turn.h"

namespace vkserve::api {

/// Turns one choice's tokens into Delta::text or, with a parser, into Delta::parts. In a turn, stop strings apply to
/// the content alone: in the reasoning one would leave no answer, and in a call no valid arguments.
class ChoiceText {
public:
    /// `parser` may be null.
    ChoiceText(OutputText text, std::unique_ptr<TurnParser> parser)
        : text_(std::move(text)), parser_(std::move(parser)) {}

    /// Takes one token's bytes, and adds what they settle to `delta`.
    void add(std::string_view bytes, bool is_control, Delta& delta);

    /// Adds what was held back, and the stop string if one has appeared.
    void finish(Delta& delta);

    /// Whether a stop string has appeared. Only finish() may follow.
    [[nodiscard]] bool stopped() const { return text_.stopped(); }

    /// A token that settles nothing counts with the next part that is settled.
    [[nodiscard]] uint32_t reasoning_tokens() const { return reasoning_tokens_; }

private:
    void parse(const std::string& text);
    void pass_on_parts(Delta& delta);

    OutputText text_;
    std::unique_ptr<TurnParser> parser_;
    OutputText for_parser_;         // only repairs UTF-8
    std::vector<TurnPart> parsed_;  // not yet searched for stop strings
    uint32_t unsettled_tokens_ = 0;
    uint32_t reasoning_tokens_ = 0;
};

}  // namespace vkserve::api
