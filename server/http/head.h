#pragma once

// A request's head, before cpp-httplib sees it. That library skips lines that it cannot read, guesses at the length
// of a body, and percent-decodes headers, so a proxy in front could take the same bytes for other requests.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/connection.h"

namespace vkserve::http {

struct Head {
    size_t bytes = 0;                    // with the empty line that ends it
    std::optional<uint64_t> body_bytes;  // nothing: the body comes in chunks
    std::string content_encoding;        // in lower case; empty for none
    std::vector<std::string> keys;       // the values of Authorization and X-Api-Key, as they were sent
    std::string request_id;              // that of X-Request-Id
    bool asks_to_close = false;
    bool awaits_continue = false;  // its body comes only after an interim 100
};

/// Waits until the head is all in Connection::unread(), less what the library is not to see. Throws a ProblemError if
/// it is late, too large or ambiguous.
Head await_head(Connection& connection);

/// The path in the start of a request, however malformed that is.
std::string_view path_in(std::string_view request);

}  // namespace vkserve::http
