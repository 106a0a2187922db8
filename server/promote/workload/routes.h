#pragma once

// The API's routes as a client sees them, from vkserve, llama-server or another server of OpenAI's API.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/base/json.h"
#include "server/promote/report.h"

namespace vkserve::promote {

struct Route {
    std::string_view path;
    /// Fails if the whole reply lacks what it must have.
    Output (*read)(const Json& reply);
    std::string_view asks_for_logprobs = "{}";  // fields to add to a body
    std::string_view asks_for_stream = R"({"stream": true})";
    bool generates = true;
};

/// Fails with the paths that there are.
const Route& route_at(std::string_view path);

/// For a body that has `messages` or `prompt`; otherwise empty.
std::string usual_path(const Json& body);

/// What one event of any route's stream tells.
struct StreamEvent {
    std::string text;
    std::string reasoning;
    std::vector<Call> calls;  // pieces; one with a name begins a call
    bool ends_answer = false;
    std::optional<uint64_t> tokens;  // generated so far
    std::string error;
};

StreamEvent read_event(const Json& event);

/// Servers differ in the spaces and the order that they give arguments. Those are an object, or its text.
Call call_of(std::string name, const Json& arguments);

/// The message of a reply or an event that is an error; otherwise empty.
std::string error_in(const Json& reply);

}  // namespace vkserve::promote
