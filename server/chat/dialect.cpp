#include "server/chat/dialect.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <ctime>
#include <set>
#include <utility>

#include "engine/base/calendar.h"
#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/formats/recognize.h"
#include "server/chat/history/prompter.h"
#include "server/chat/history/rewrites.h"
#include "server/chat/output/budget.h"
#include "server/chat/output/grammars.h"
#include "server/chat/output/parser.h"

namespace vkserve {
namespace {

using chat::Plan;
using chat::Start;

constexpr size_t kMaxTools = 2048;
constexpr size_t kMaxNameBytes = 256;

/// Arguments are an object, whatever the schema says. One that lists no parameters, or an empty set, means none.
Json object_schema(const Json& function) {
    Json schema = function.value("parameters", Json());
    if (!schema.is_object() || schema.empty()) schema = {{"properties", Json::object()}};
    if (schema.contains("properties") && schema["properties"].empty() && schema.value("required", Json()).empty()) {
        const auto widens = [&](const char* keyword) { return schema.contains(keyword); };
        if (std::ranges::none_of(std::array{"$ref", "anyOf", "oneOf", "allOf", "patternProperties"}, widens)) {
            schema.emplace("additionalProperties", false);
        }
    }
    schema["type"] = "object";
    return schema;
}

std::vector<chat::Tool> callable_tools(const Json* offered, const TurnRules& rules) {
    const std::set<std::string> allowed(rules.allowed_tools.begin(), rules.allowed_tools.end());
    std::set<std::string> names;
    std::vector<chat::Tool> tools;
    if (offered != nullptr) {
        for (const Json& tool : *offered) {
            const Json& function = tool.contains("function") ? tool["function"] : tool;
            const std::string name = chat::text_of(function, "name");
            if (name.empty() || name.size() > kMaxNameBytes)
                fail("a tool's name must have 1 to {} bytes", kMaxNameBytes);
            if (!names.insert(name).second || (!allowed.empty() && !allowed.contains(name))) continue;
            tools.push_back({name, std::make_shared<const Json>(object_schema(function))});
        }
    }
    for (const std::string& name : allowed) {
        if (!names.contains(name)) fail("tool_choice names '{}', which is not among the tools", printable(name));
    }
    if (rules.tool_choice == ToolChoice::kRequired && tools.empty())
        fail("a tool call is required, but there are no tools");
    return tools;
}

/// The text of the final message, if the model is to continue it.
std::string continued_text(const ChatInput& input) {
    if (!input.add_generation_prompt || !input.continue_final_message || input.messages->empty()) return {};
    const Json& last = input.messages->back();
    const bool continued = last["role"] == "assistant" && last.value("tool_calls", Json()).empty();
    return continued ? chat::text_of(last) : std::string();
}

/// As Llama 3.1's template wants it, which otherwise gives a day in 2024.
std::string today() {
    const std::tm now = prompt_time();
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%d %b %Y", &now)};
}

std::string_view without_trailing_space(std::string_view text) {
    return text.substr(0, text.find_last_not_of(chat::kWhiteSpace) + 1);
}

/// Sets where the prompt leaves the model.
void find_start(Plan& plan, const ChatPrompt& prompt, const ChatInput& input) {
    const auto& [opening, closing] = plan.format->reasoning;
    if (opening.empty()) return;
    const chat::Markers& markers = plan.format->markers;
    if (const std::string text = continued_text(input); !text.empty()) {
        // A request's text holds no control token, so such a marker is not found here.
        const bool reasons = chat::match_phrase(text, {" " + opening}).size && text.find(closing) == std::string::npos;
        plan.start = reasons ? Start::kInReasoning : Start::kInContent;
        return;
    }
    const std::string_view end = without_trailing_space(prompt.text);
    const auto ends_with = [&](const std::string& marker) {
        const std::string spelling = markers.spell(marker);
        return end.ends_with(spelling) &&
               (prompt.from_request.empty() || prompt.from_request.back().end <= end.size() - spelling.size());
    };
    if (ends_with(opening)) {
        plan.start = Start::kInReasoning;
        plan.opened_with = markers.spell(opening) + prompt.text.substr(end.size());
    } else if (ends_with(closing)) {
        plan.start = end.size() == prompt.text.size() ? Start::kAfterReasoning : Start::kInContent;
    } else if (!plan.format->content_opening.empty() && ends_with(plan.format->content_opening)) {
        plan.start = Start::kInContent;
    }
}

}  // namespace

struct Dialect::Parts {
    Parts(const ChatTemplate& chat_template, const Tokenizer& model_tokenizer, const grammar::TokenIndex& index)
        : tokenizer(model_tokenizer),
          prompter(chat_template),
          format(chat::recognize_format(chat_template.source(), prompter.sample_call(), tokenizer)),
          grammars(tokenizer, index) {
        prompter.settle(format);
    }

    [[nodiscard]] ConstraintMaker constraint(const std::shared_ptr<const Plan>& plan, const TurnRules& rules) const {
        if (!rules.grammar.empty()) return grammars.for_gbnf(rules.grammar);
        const bool may_reason = plan->start == Start::kFresh || plan->start == Start::kInReasoning;
        const bool has_budget = rules.reasoning_budget && may_reason && !format.reasoning.opening.empty();
        if (plan->tools.empty() && !plan->has_answer_schema && !has_budget) return {};
        ConstraintMaker maker = grammars.for_plan(*plan, rules.answer_schema);
        return has_budget ? chat::with_reasoning_budget(std::move(maker), *rules.reasoning_budget, plan, tokenizer)
                          : maker;
    }

    /// Whether a GBNF grammar names the reasoning's closing marker, or takes it after free text.
    [[nodiscard]] bool may_close_reasoning(const std::string& gbnf, const ConstraintMaker& make_constraint) const {
        const std::string closing = format.markers.spell(format.reasoning.closing);
        const std::vector<Token> tokens = tokenizer.encode("Okay, so.\n" + closing, {.parse_special = true});
        const auto names = [&](const std::string& text) { return gbnf.find(text) != std::string::npos; };
        if (names(closing) || names(fmt::format("<[{}]>", tokens.back()))) return true;
        try {
            const auto constraint = make_constraint();
            for (const Token token : tokens) constraint->accept(token);
            return true;
        } catch (const Error&) {
            return false;
        }
    }

    const Tokenizer& tokenizer;
    chat::Prompter prompter;
    chat::Format format;
    chat::Grammars grammars;
};

Dialect::Dialect(const ChatTemplate& chat_template, const Tokenizer& tokenizer, const grammar::TokenIndex& index)
    : parts_(std::make_unique<Parts>(chat_template, tokenizer, index)) {}

Dialect::~Dialect() = default;

std::string_view Dialect::name() const { return parts_->format.name; }

ChatPrompt Dialect::prompt(const ChatInput& input, const TurnRules& rules) const {
    if (input.tools != nullptr && input.tools->size() > kMaxTools) {
        fail("there are {} tools, and the limit is {}", input.tools->size(), kMaxTools);
    }
    Json variables = input.variables != nullptr && input.variables->is_object() ? *input.variables : Json::object();
    if (rules.reasoning_budget == 0U) variables["enable_thinking"] = false;
    // These defaults are llama-server's.
    if (!parts_->format.reasoning.opening.empty()) variables.emplace("enable_thinking", true);
    variables.emplace("date_string", today());
    ChatInput adapted = input;
    adapted.variables = &variables;
    return parts_->prompter.render(adapted, rules.tool_choice != ToolChoice::kNone);
}

Turn Dialect::prepare(const ChatInput& input, const TurnRules& rules) const {
    Turn turn{.prompt = prompt(input, rules)};
    const bool free_form = !rules.grammar.empty();
    auto plan = std::make_shared<Plan>(Plan{
        .format = &parts_->format,
        .choice = free_form && rules.tool_choice == ToolChoice::kRequired ? ToolChoice::kAuto : rules.tool_choice,
        .parallel_calls = rules.parallel_calls,
        .has_answer_schema = rules.answer_schema != nullptr && !free_form,
        .reasoning_format = rules.reasoning_format,
    });
    std::vector<chat::Tool> tools = callable_tools(input.tools, rules);
    // A model that the prompt tells of no tools needs no keeping from them.
    if (rules.tool_choice != ToolChoice::kNone || !parts_->format.is_generic) plan->offer(std::move(tools));
    find_start(*plan, turn.prompt, input);
    turn.make_constraint = parts_->constraint(plan, rules);
    // All that such a grammar allows would pass for reasoning, and leave no answer.
    if (free_form && !plan->opened_with.empty() && !parts_->may_close_reasoning(rules.grammar, turn.make_constraint)) {
        plan->start = Start::kInContent;
    }
    turn.make_parser = [plan]() -> std::unique_ptr<TurnParser> { return plan->format->make_parser(plan); };
    return turn;
}

}  // namespace vkserve
