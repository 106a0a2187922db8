#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/builder.h"
#include "server/chat/arguments/arguments.h"
#include "server/chat/output/markers.h"

namespace vkserve::chat {

class Parser;
struct Plan;

/// Calls are written: `first` NAME `after_name` ARGUMENTS `after_arguments`, again with `next` for `first`, `closing`.
struct CallSyntax {
    /// Free text ends where one of these begins, and a call must follow. `@` stands for the name of any tool.
    std::vector<std::string> triggers;
    Phrase first;
    Phrase next;
    Phrase after_name;
    Phrase after_arguments;
    Phrase closing{"\n\n"};  // so that a model that would talk on ends its turn, and is not led to another call
};

/// Both are empty if the model does not reason.
struct ReasoningMarkers {
    std::string opening;
    std::string closing;
};

/// The parts of a turn's grammar that come from the request's schemas.
struct SchemaNodes {
    std::vector<grammar::Node> arguments;  // for each of Plan::tools, if they may be called
    std::optional<grammar::Node> answer;
};

// A turn of the usual layout: optional reasoning between two markers, then content, then calls in a CallSyntax.
grammar::Node usual_grammar(grammar::Builder& builder, const Plan& plan, const SchemaNodes& schemas);
std::unique_ptr<Parser> usual_parser(std::shared_ptr<const Plan> plan);

/// How a family of models writes a turn. Its strings are symbols of `markers`.
struct Format {
    std::string_view name;
    CallSyntax calls;
    std::shared_ptr<const ArgumentStyle> arguments = json_arguments();
    ReasoningMarkers reasoning;
    std::string content_opening;  // if the content has a marker of its own
    bool is_generic = false;
    bool calls_leave_no_room_for_content = false;  // in the template, so that it has to join the reasoning
    decltype(&usual_grammar) add_grammar = usual_grammar;
    decltype(&usual_parser) make_parser = usual_parser;
    Markers markers;
};

// Each adds its markers, and leaves Format::markers to the caller.
Format gemma(Markers& markers);
Format glm(Markers& markers);
Format harmony(Markers& markers);
Format hermes(Markers& markers);
Format kimi(Markers& markers);
Format llama3(Markers& markers);
Format mistral(Markers& markers);
Format mistral_nemo(Markers& markers);
Format qwen_coder(Markers& markers);

/// For templates that know none of those. history/plain_tools.cpp teaches it to the model.
Format generic(Markers& markers);

}  // namespace vkserve::chat
