#pragma once

// What it takes to restate a request of another API as the body of a chat completion.

#include <nlohmann/json.hpp>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "server/api/answer.h"
#include "server/api/field.h"

namespace vkserve::api {

/// Gathers the pieces of a conversation into chat messages. Neighbouring pieces of one role make one message, since
/// many templates insist that the roles alternate.
class Transcript {
public:
    /// `role` is "system", "user" or "assistant".
    void add_text(std::string_view role, std::string_view text);
    void add_reasoning(std::string_view text);
    void add_call(const std::string& id, const std::string& name, std::string arguments);
    void add_result(const std::string& call_id, std::string text);

    /// Whether there is more than a system prompt.
    [[nodiscard]] bool has_turns() const;

    /// The value of "messages".
    [[nodiscard]] Json json() const;

private:
    struct ToolCall {
        std::string id;
        std::string name;
        std::string arguments;
    };

    struct Message {
        std::string role;
        std::string text;
        std::string reasoning;
        std::vector<ToolCall> calls;
        std::string call_id;  // of a tool's result
    };

    Message& turn_of(std::string_view role);

    std::vector<Message> messages_;
};

/// A string as it is, or the texts of a list's items, joined as a chat message's parts are.
std::string joined_text(const Field& field, const std::function<std::string(const Field& item)>& text_of);

/// The value of a string field that must be one of `choices`.
const std::string& one_of(const Field& field, std::initializer_list<std::string_view> choices);

/// An entry of a chat's "tools". An empty description and null parameters are left out.
Json function_tool(const std::string& name, const std::string& description, const Json& parameters);

/// A chat's "tool_choice" that forces this function.
Json function_choice(const std::string& name);

/// A chat's "response_format" that enforces the schema in this field.
Json schema_format(const Field& schema);

/// Sets a chat's "response_format", which `source` asks for. Rejects that if the chat has another one.
void set_format(Json format, const Field& source, Json& chat);

/// Logs that a tool is left out because only its API's own servers can run it.
void skip_hosted_tool(std::string_view type);

/// The start of a chat body: all the members of `body` but `own`, which its API gives a meaning of its own, and those
/// that shape a chat's reply. Sampling fields are thus taken, or refused, exactly as in a chat.
Json passed_fields(const Field& body, std::initializer_list<std::string_view> own);

/// What the client calls a field of the chat body.
struct Alias {
    std::string_view chat;
    std::string_view client;
};

/// A request as the body of a chat completion.
struct Restated {
    Json chat;
    PictureList pictures;            // those whose marks its messages hold
    std::span<const Alias> aliases;  // an error that names a field is reworded by the first of these that fits

    [[nodiscard]] Answer answer(const Call& call) const;
    [[nodiscard]] size_t prompt_tokens(const Backend& backend) const;
};

}  // namespace vkserve::api
