#pragma once

// The assistant's turn: what it may hold, and what the model's output turns out to hold.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/constraint.h"
#include "engine/base/json.h"
#include "server/chat/chat_template.h"

namespace vkserve {

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired };

enum class ReasoningFormat : uint8_t {
    kApart,   // as parts of its own: llama-server's "deepseek" and "auto"
    kInline,  // left in the content, with its tags: "none"
    kBoth,    // "deepseek-legacy"
};

/// What a request asks of the turn. The pointers need to live only until Dialect::prepare returns.
struct TurnRules {
    ToolChoice tool_choice = ToolChoice::kAuto;
    std::vector<std::string> allowed_tools;  // names among ChatInput::tools; empty: all of them
    bool parallel_calls = true;
    const Json* answer_schema = nullptr;  // binds the content, but not the reasoning before it or the calls
    std::string grammar;                  // GBNF that binds the whole output, in place of all the above
    ReasoningFormat reasoning_format = ReasoningFormat::kApart;
    std::optional<uint32_t> reasoning_budget;  // tokens, after which the reasoning is closed for the model
};

struct TurnPart {
    enum class Kind : uint8_t {
        kContent,
        kReasoning,
        kCall,       // a tool call begins, and `text` is the function's whole name
        kArguments,  // more of the latest call's arguments, which add up to a JSON object unless they are cut off
    };

    Kind kind;
    std::string text;  // valid UTF-8, and not empty

    bool operator==(const TurnPart&) const = default;
};

/// Splits one choice's output into parts as it arrives. What they add up to does not depend on how the text was cut,
/// and no output is an error.
class TurnParser {
public:
    virtual ~TurnParser() = default;

    /// Takes valid UTF-8, and appends the parts that it settles.
    virtual void add_text(std::string_view text, std::vector<TurnPart>& parts) = 0;

    /// Takes the spelling of a control token. One that has no meaning in the turn's format is dropped.
    virtual void add_control(std::string_view spelling, std::vector<TurnPart>& parts) = 0;

    /// Appends what was held back. Nothing may be added afterwards.
    virtual void finish(std::vector<TurnPart>& parts) = 0;
};

/// All that it takes to generate a turn. It refers to its Dialect, and to nothing of the request.
struct Turn {
    ChatPrompt prompt;
    ConstraintMaker make_constraint;
    std::function<std::unique_ptr<TurnParser>()> make_parser;
};

}  // namespace vkserve
