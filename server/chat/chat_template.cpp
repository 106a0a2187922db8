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
#include "server/chat/picture_marks.h"
#include "server/chat/template_messages.h"

namespace vkserve {
namespace {

using jinja::Origin;
using jinja::Text;

constexpr std::string_view kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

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

constexpr std::string_view kResultProbe = R"([
    {"role": "user", "content": "?"},
    {"role": "assistant", "tool_calls": [{"id": "probe0001", "type": "function", "function": {"name": "probe"}}]},
    {"role": "tool", "tool_call_id": "probe0001", "name": "probe"}])";

constexpr std::string_view kRolesProbe = R"([
    {"role": "system", "content": "!"}, {"role": "user", "content": "?"}, {"role": "assistant", "content": "!"},
    {"role": "user", "content": "?"}])";

/// A conversation in which the message of this role has a picture.
Json picture_probe(std::string_view role) {
    Json messages = parse_json(role == "tool" ? kResultProbe : kRolesProbe, "a probe");
    if (role == "user" || role == "assistant") messages.erase(0);
    const auto has_role = [role](const Json& message) { return message["role"] == role; };
    (*std::find_if(messages.begin(), messages.end(), has_role))["content"] = "PROBE_1" + picture_mark(0) + "PROBE_2";
    return messages;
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

ChatTemplate::ChatTemplate(std::string source, std::string bos_token, std::string eos_token, std::string placeholder)
    : source_(std::move(source)),
      bos_token_(std::move(bos_token)),
      eos_token_(std::move(eos_token)),
      placeholder_(std::move(placeholder)) {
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

bool ChatTemplate::shows(const Json& probe, const TemplateHabits& habits) const {
    try {
        const Json messages = adapt_messages(probe, habits);
        const ChatInput input{.pictures = marked_pictures(messages).size()};
        const std::string text = run(messages, adapt_tools(nullptr, habits), input, habits, false).text;
        return text.find("PROBE_1") != std::string::npos && text.find("PROBE_2") != std::string::npos;
    } catch (const Error&) {
        return false;
    }
}

TemplateHabits ChatTemplate::find_habits() const {
    const Json user = parse_json(kUserProbe, "a probe");
    const Json system = parse_json(kSystemProbe, "a probe");
    const Json call = parse_json(kCallProbe, "a probe");
    const bool is_plain = shows(user, {});
    const bool list = !is_plain && shows(user, {.tools_as_list = true});
    const bool parts = !is_plain && !list && shows(user, {.content_as_parts = true});
    const auto with = [&](bool text, bool null, bool one_system) {
        return TemplateHabits{.arguments_as_text = text,
                              .calls_need_null = null,
                              .one_system_message = one_system,
                              .tools_as_list = list,
                              .content_as_parts = parts};
    };
    const std::array ways{with(false, false, false), with(true, false, false), with(false, true, false),
                          with(true, true, false)};
    const auto* way = std::ranges::find_if(ways, [&](const auto& habits) { return shows(call, habits); });
    TemplateHabits habits = way != ways.end() ? *way : ways.front();
    habits.one_system_message = !shows(system, ways.front()) && shows(system, with(false, false, true));
    if (placeholder_.empty()) return habits;

    TemplateHabits typed = habits;
    typed.pictures_as_parts.fill(true);
    std::ranges::transform(kKnownRoles, habits.pictures_as_parts.begin(),
                           [&](std::string_view role) { return shows(picture_probe(role), typed); });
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
            return run(messages, tools, input, habits_, continued);
        } catch (const jinja::Exhausted&) {
            throw;
        } catch (const Error&) {
            if (!fill_gaps(messages, tools, habits_)) throw;
            return run(messages, tools, input, habits_, continued);
        }
    } catch (const jinja::Exhausted& error) {
        throw jinja::Exhausted(fmt::format("chat template: {}", error.what()));
    } catch (const Error& error) {
        fail("chat template: {}", error.what());
    }
}

ChatPrompt ChatTemplate::run(const Json& messages, const Json& tools, const ChatInput& input,
                             const TemplateHabits& habits, bool continued) const {
    const std::vector<size_t> pictures = marked_pictures(messages);
    if (pictures.size() != input.pictures) fail("it has no place for an image beside reasoning or tool calls");
    jinja::Heap heap;
    const bool has_variables = input.variables != nullptr && !input.variables->is_null();
    jinja::Dict& variables =
        has_variables ? jinja::from_json(*input.variables, Origin::kRequest).dict() : *jinja::make<jinja::Dict>();
    const auto define = [&](std::string_view name, const jinja::Value& value) {
        if (variables.find(Text(name)) != nullptr) fail("chat_template_kwargs may not set '{}'", name);
        variables.set(Text(name), value);
    };
    define("messages", to_message_list(messages, habits, placeholder_));
    define("tools", jinja::from_json(tools, Origin::kRequest));
    define("add_generation_prompt", input.add_generation_prompt && !continued);
    define("bos_token", Text(bos_token_));
    define("eos_token", Text(eos_token_));
    if (variables.find(Text("documents")) == nullptr) define("documents", jinja::None{});

    const Text whole = parsed_->render(variables);
    const Text text = continued ? cut_at_mark(whole) : whole;
    ChatPrompt prompt{std::string(text.view()), text.request_ranges()};
    prompt.pictures = place_pictures(pictures, prompt, placeholder_);
    return prompt;
}

}  // namespace vkserve
