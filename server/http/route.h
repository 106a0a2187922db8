#pragma once

// What a handler sees of HTTP.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/usage.h"
#include "server/http/error.h"

namespace vkserve::http {

inline constexpr const char* kJsonType = "application/json; charset=utf-8";

using Headers = std::vector<std::pair<const char*, const char*>>;

struct Request {
    std::string_view tail;  // what the route's `*` matched, percent-decoded
    std::string_view body;
    std::function<bool()> connected;  // false once the client has left; costs a system call
    std::optional<Usage>& usage;      // for the log; it outlives the Response
};

/// The sending end of a stream of server-sent events.
class EventStream {
public:
    virtual ~EventStream() = default;

    /// Buffers one event. Neither its data nor its name holds a line break.
    virtual void add_named(std::string_view name, std::string_view data) = 0;
    void add(std::string_view data) { add_named({}, data); }

    /// Sends what is buffered, in one write. With nothing to send it looks at the connection, and keeps a silent one
    /// alive with comments. Returns false once the client has left or has stopped reading.
    virtual bool flush() = 0;
};

/// A reply with status 200. A handler throws for any other: see server/http/error.h.
struct Response {
    std::string body;
    const char* type = kJsonType;

    /// If set, it gives the body. A handler leaves its long wait to this, so that what it holds is freed first.
    std::function<std::string()> await_body;

    /// If set, it replaces the body, and runs once the headers are sent. What it throws becomes the last event.
    std::function<void(EventStream&)> stream;
    /// If set, it may end a stream that has thrown with other events, in which case it returns true.
    std::function<bool(const Problem&)> report;

    Headers headers;
};

enum class Method : uint8_t { kGet, kPost };

struct Route {
    Method method;
    std::string path;                                // a GET route's may end in `*`
    std::function<Response(const Request&)> handle;  // called from many threads at once
    bool needs_key = true;
    std::string (*write_problem)(const Problem&) = nullptr;  // the body of its error replies; null: Problem::json()
};

}  // namespace vkserve::http
