#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/json.h"
#include "server/chat/formats/format.h"
#include "server/chat/turn.h"

namespace vkserve::chat {

/// Where the prompt leaves the model.
enum class Start : uint8_t {
    kFresh,  // it may begin to reason
    kInReasoning,
    kAfterReasoning,  // right after the closing marker, whose white space is yet to come
    kInContent,
};

struct Tool {
    std::string name;
    std::shared_ptr<const Json> parameters;  // the schema of an object
};

/// What one turn may hold. Its grammar and its parsers follow the same plan, and so agree.
struct Plan {
    const Format* format = nullptr;
    Start start = Start::kFresh;
    std::string opened_with;  // kInReasoning: the prompt's tag, for content that shows the reasoning

    std::vector<Tool> tools;  // those that may be called, with distinct names
    ToolChoice choice = ToolChoice::kAuto;
    bool parallel_calls = true;
    std::vector<std::string> triggers;  // the format's, for these tools
    bool has_answer_schema = false;
    ReasoningFormat reasoning_format = ReasoningFormat::kApart;

    /// Sets `tools` and `triggers`.
    void offer(std::vector<Tool> offered);

    [[nodiscard]] bool may_call() const { return choice != ToolChoice::kNone && !tools.empty(); }
    [[nodiscard]] bool may_talk() const { return choice != ToolChoice::kRequired && !has_answer_schema; }
};

}  // namespace vkserve::chat
