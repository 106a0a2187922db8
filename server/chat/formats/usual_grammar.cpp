#include "server/chat/formats/format.h"
#include "server/chat/output/plan.h"

namespace vkserve::chat {
namespace {

using grammar::Builder;
using grammar::Node;

Node add_calls(Builder& builder, const Plan& plan, const SchemaNodes& schemas) {
    const CallSyntax& syntax = plan.format->calls;
    const auto phrase = [&](const Phrase& ways) { return plan.format->markers.phrase(builder, ways); };
    const Node after_name = phrase(syntax.after_name);
    std::vector<Node> tools;
    tools.reserve(plan.tools.size());
    for (size_t i = 0; i < plan.tools.size(); ++i) {
        tools.push_back(builder.sequence({builder.literal(plan.tools[i].name), after_name, schemas.arguments[i]}));
    }
    const Node call = builder.sequence({builder.choice(tools), phrase(syntax.after_arguments)});
    std::vector<Node> parts{phrase(syntax.first), call};
    if (plan.parallel_calls) parts.push_back(builder.repeat(builder.sequence({phrase(syntax.next), call}), 0));
    parts.push_back(phrase(syntax.closing));
    return builder.sequence(parts);
}

/// What follows the reasoning.
Node add_body(Builder& builder, const Plan& plan, const SchemaNodes& schemas) {
    if (plan.may_talk()) {
        const Node text = builder.text_without(plain_markers(plan.triggers));
        return plan.may_call() ? builder.sequence({text, builder.optional(add_calls(builder, plan, schemas))}) : text;
    }
    std::vector<Node> alternatives;
    if (plan.may_call()) alternatives.push_back(add_calls(builder, plan, schemas));
    if (plan.choice != ToolChoice::kRequired) alternatives.push_back(*schemas.answer);
    return builder.choice(alternatives);
}

}  // namespace

Node usual_grammar(Builder& builder, const Plan& plan, const SchemaNodes& schemas) {
    const auto& [opening, closing] = plan.format->reasoning;
    const Markers& markers = plan.format->markers;
    const Node body = add_body(builder, plan, schemas);
    if (opening.empty() || plan.start == Start::kInContent) return body;

    std::vector<Node> before;
    if (plan.start == Start::kFresh) before.push_back(markers.phrase(builder, {"\n" + opening}));
    if (plan.start != Start::kAfterReasoning) {
        before.push_back(builder.text_without(plain_markers({closing})));
        before.push_back(markers.exactly(builder, closing));
    }
    if (!plan.may_talk()) before.push_back(builder.repeat(builder.literal("\n"), 0, 2));
    const Node reasoning = builder.sequence(before);
    return builder.sequence({plan.start == Start::kFresh ? builder.optional(reasoning) : reasoning, body});
}

}  // namespace vkserve::chat
