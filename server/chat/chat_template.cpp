#include "server/chat/chat_template.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "engine/base/error.h"
#include "server/chat/jinja/json_values.h"
#include "server/chat/jinja/template.h"
#include "server/chat/jinja/unicode.h"

namespace vkserve {
namespace {

using jinja::Origin;
using jinja::Text;

constexpr std::string_view kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

/// These count as the template's own text, since some templates spell a control token as '<|' + role + '|>'.
constexpr std::array<std::string_view, 4> kKnownRoles{"system", "user", "assistant", "tool"};

/// Follows the text that is to be continued, and shows where that ends in the prompt.
constexpr std::string_view kContinueMark = "VKSERVE_CONTINUES_HERE";

constexpr std::string_view kUserProbe = R"([{"role": "user", "content": "PROBE_1 PROBE_2"}])";

constexpr std::string_view kSystemProbe = R"([
    {"role": "system", "content": "PROBE_1"}, {"role": "user", "content": "?"}, {"role": "assistant", "content": "!"},
    {"role": "system", "content": "PROBE_2"}, {"role": "user", "content": "?"}])";

constexpr std::string_view kCallProbe = R"([
    {"role": "user", "content": "?"},
    {"role": "assistant", "tool_calls": [
        {"id": "probe0001", "type": "function", "function": {"name": "probe", "arguments": {"PROBE_1": "PROBE_2"}}}]},
    {"role": "tool", "tool_call_id": "probe0001", "name": "probe", "content": "!"}])";

jinja::Value to_message_list(const Json& messages) {
    const jinja::Value list = jinja::from_json(messages, Origin::kRequest);
    const Text key("role");
    for (const jinja::Value& message : jinja::iterate(list)) {
        const auto* role = std::ranges::find(kKnownRoles, message.dict().find(key)->text().view());
        if (role != kKnownRoles.end()) message.dict().set(key, Text(*role));
    }
    return list;
}

bool is_to_be_continued(const Json& messages) {
    if (messages.empty()) return false;
    const Json& last = messages.back();
    return last.at("role") == "assistant" && !last.contains("tool_calls") && last.at("content").is_string();
}

/// The mark is followed by a space. If that is gone, the template trims messages, and so must we.
Text cut_at_mark(const Text& prompt) {
    size_t end = prompt.view().rfind(kContinueMark);
    if (end == std::string_view::npos) fail("the final assistant message is left out, so it cannot be continued");
    if (!prompt.view().substr(end + kContinueMark.size()).starts_with(' ')) {
        const size_t trimmed = end - jinja::trailing_space(prompt.view().substr(0, end));
        while (end > trimmed && prompt.origin_at(end - 1) == Origin::kRequest) --end;
    }
    return prompt.slice(0, end);
}

}  // namespace

ChatTemplate::ChatTemplate(std::string source, std::string bos_token, std::string eos_token)
    : source_(std::move(source)), bos_token_(std::move(bos_token)), eos_token_(std::move(eos_token)) {
    if (source_.empty()) {
        spdlog::warn("the model has no chat template, so ChatML is used; --chat-template-file gives another");
        source_ = kChatMl;
    }
    try {
        parsed_ = std::make_shared<const jinja::Template>(source_);
    } catch (const Error& error) {
        fail("chat template: {}", error.what());
    }
    habits_ = find_habits();
}

TemplateHabits ChatTemplate::find_habits() const {
    const auto shows = [&](std::string_view probe, const TemplateHabits& habits) {
        try {
            const Json messages = adapt_messages(parse_json(probe, "a probe"), habits);
            const std::string text = run(messages, adapt_tools(nullptr, habits), {}, false).text;
            return text.find("PROBE_1") != std::string::npos && text.find("PROBE_2") != std::string::npos;
        } catch (const Error&) {
            return false;
        }
    };
    const bool list = !shows(kUserProbe, {}) && shows(kUserProbe, {.tools_as_list = true});
    const auto with = [&](bool text, bool null, bool one_system) {
        return TemplateHabits{text, null, one_system, list};
    };
    const std::array ways{with(false, false, false), with(true, false, false), with(false, true, false),
                          with(true, true, false)};
    const auto* way = std::ranges::find_if(ways, [&](const auto& habits) { return shows(kCallProbe, habits); });
    TemplateHabits habits = way != ways.end() ? *way : ways.front();
    habits.one_system_message = !shows(kSystemProbe, ways.front()) && shows(kSystemProbe, with(false, false, true));
    return habits;
}

ChatPrompt ChatTemplate::render(const ChatInput& input) const {
    try {
        Json messages = adapt_messages(*input.messages, habits_);
        Json tools = adapt_tools(input.tools, habits_);
        const bool continued =
            input.add_generation_prompt && input.continue_final_message && is_to_be_continued(messages);
        if (continued) messages.back()["content"].get_ref<std::string&>().append(kContinueMark).append(" ");
        try {
            return run(messages, tools, input, continued);
        } catch (const jinja::Exhausted&) {
            throw;
        } catch (const Error&) {
            if (!fill_gaps(messages, tools, habits_)) throw;
            return run(messages, tools, input, continued);
        }
    } catch (const jinja::Exhausted& error) {
        throw jinja::Exhausted(fmt::format("chat template: {}", error.what()));
    } catch (const Error& error) {
        fail("chat template: {}", error.what());
    }
}

ChatPrompt ChatTemplate::run(const Json& messages, const Json& tools, const ChatInput& input, bool continued) const {
    jinja::Heap heap;
    const bool has_variables = input.variables != nullptr && !input.variables->is_null();
    jinja::Dict& variables =
        has_variables ? jinja::from_json(*input.variables, Origin::kRequest).dict() : *jinja::make<jinja::Dict>();
    const auto define = [&](std::string_view name, const jinja::Value& value) {
        if (variables.find(Text(name)) != nullptr) fail("chat_template_kwargs may not set '{}'", name);
        variables.set(Text(name), value);
    };
    define("messages", to_message_list(messages));
    define("tools", jinja::from_json(tools, Origin::kRequest));
    define("add_generation_prompt", input.add_generation_prompt && !continued);
    define("bos_token", Text(bos_token_));
    define("eos_token", Text(eos_token_));
    if (variables.find(Text("documents")) == nullptr) define("documents", jinja::None{});

    const Text whole = parsed_->render(variables);
    const Text prompt = continued ? cut_at_mark(whole) : whole;
    return {std::string(prompt.view()), prompt.request_ranges()};
}

}  // namespace vkserve
