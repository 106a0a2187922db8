#pragma once

#include <cstdint>
#include <string>

#include "server/chat/chat_template.h"
#include "server/chat/formats/format.h"

namespace vkserve::chat {

/// Brings any conversation that a client may send through one template, with nothing lost. It learns what the template
/// takes by rendering a few small ones.
class Prompter {
public:
    /// The template must outlive it.
    explicit Prompter(const ChatTemplate& chat_template);

    /// What the template makes of a call to `probe` with {"key": "PROBE_1"}, and of its result. Empty if it leaves out
    /// the tools or the result.
    [[nodiscard]] std::string sample_call() const;

    /// Learns the rest, once it is known in which format calls are written.
    void settle(const Format& format);

    /// Unless tools `may_be_called`, only a template that knows tools shows them.
    [[nodiscard]] ChatPrompt render(const ChatInput& input, bool may_be_called) const;

private:
    enum class SystemRole : uint8_t { kShown, kShownIfUserIsLast, kLost };

    /// Renders the conversation as it is and, if that fails, with what strict templates refuse put right.
    [[nodiscard]] ChatPrompt render_or_repair(Json& messages, ChatInput input) const;
    [[nodiscard]] Json renderable_tools(const Json& tools) const;

    /// Empty if the template fails.
    [[nodiscard]] std::string probe(std::string_view messages, bool with_tools = true) const;

    const ChatTemplate* template_;
    SystemRole system_ = SystemRole::kShown;
    bool short_ids_ = false;
    bool stray_results_are_lost_ = false;
    bool one_call_a_message_ = false;
    bool content_joins_reasoning_ = false;
    bool plain_tools_ = false;
    std::string reasoning_field_;  // if it is not reasoning_content
};

}  // namespace vkserve::chat
