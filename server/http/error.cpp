#include "server/http/error.h"

#include <nlohmann/json.hpp>

#include "engine/base/json.h"

namespace vkserve::http {
namespace {

const char* usual_type(int status) {
    switch (status) {
        case 401:
            return "authentication_error";
        case 404:
            return "not_found_error";
        case 429:
            return "rate_limit_error";
        case 503:
            return "unavailable_error";
        default:
            return status < 500 ? "invalid_request_error" : "server_error";
    }
}

Json null_if_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

std::string Problem::type_name() const { return type.empty() ? usual_type(status) : type; }

std::string Problem::json() const {
    Json error{
        {"message", message}, {"type", type_name()}, {"param", null_if_empty(param)}, {"code", null_if_empty(code)}};
    for (const auto& [name, value] : figures) error[name] = value;
    return dump_json({{"error", std::move(error)}});
}

Problem shutting_down() { return {.status = 503, .message = "the server is shutting down", .code = "shutting_down"}; }

// The status is the one that nginx logs for this.
Problem client_left() { return {.status = 499, .message = "the client has left", .code = "client_left"}; }

Problem current_problem() {
    try {
        throw;
    } catch (const ProblemError& error) {
        return error.problem();
    } catch (const Error& error) {
        return {.status = 400, .message = error.what()};
    } catch (const std::exception& error) {
        return {.status = 500, .message = fmt::format("internal error: {}", error.what())};
    }
}

}  // namespace vkserve::http
