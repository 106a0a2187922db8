#pragma once

// The parts of replies that need no HTTP library.

#include <functional>
#include <string>

#include "server/http/connection.h"
#include "server/http/record.h"
#include "server/http/route.h"

namespace vkserve::http {

/// Those of every reply. Pages on any origin may call the API: they need a key like everybody else, and cookies play
/// no part.
Headers common_headers();
Headers preflight_headers();
Headers event_headers();

/// The value of a Date header.
std::string current_date();

/// `route` is null where the request has none.
Headers problem_headers(const Route* route, const Problem& problem);
std::string problem_body(const Route* route, const Problem& problem);

/// A whole reply, after which the connection closes.
std::string closing_reply(const Route* route, const Problem& problem, std::string_view request_id);

/// As current_problem(), and logs a fault of the server's own.
Problem logged_current_problem();

/// Runs Response::stream, and makes what it throws the last event. `write` sends bytes of the body. It and the result
/// are false once the client has left. `record` learns of the error.
bool send_events(const Route& route, const Response& reply, const Connection& connection,
                 const std::function<bool(std::string_view)>& write, Record& record);

}  // namespace vkserve::http
