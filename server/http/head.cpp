#include "server/http/head.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "engine/base/strings.h"
#include "server/http/limits.h"

namespace vkserve::http {
namespace {

[[noreturn]] void refuse(int status, std::string message) { throw ProblemError({status, std::move(message)}); }

[[noreturn]] void refuse_syntax(std::string_view fault) {
    refuse(400, fmt::format("the request is not valid HTTP: {}", fault));
}

/// Waits for the line that begins at `head.bytes`, and moves that past it. The result has no CRLF, and lives until
/// more is received.
std::string_view await_line(Connection& connection, Head& head) {
    while (true) {
        const std::string_view rest = connection.unread().substr(head.bytes);
        const size_t end = rest.find('\n');
        const size_t size = end == std::string_view::npos ? rest.size() : end + 1;
        if (size > kMaxLineBytes) {
            const bool is_first = head.bytes == 0;
            refuse(is_first ? 414 : 431, fmt::format("{} is over the limit of {} bytes",
                                                     is_first ? "the request line" : "a header", kMaxLineBytes));
        }
        if (head.bytes + size > kMaxHeadBytes) {
            refuse(431, fmt::format("the headers are over the limit of {} KiB", kMaxHeadBytes >> 10));
        }
        if (end != std::string_view::npos) {
            if (end == 0 || rest.find('\r') != end - 1) refuse_syntax("lines must end in CRLF");
            head.bytes += size;
            return rest.substr(0, end - 1);
        }
        if (!connection.receive()) throw ProblemError(*connection.interruption());
    }
}

std::optional<uint64_t> read_body_length(const std::string& name, std::string_view value) {
    if (name == "transfer-encoding") {
        if (ascii_lowercase(value) != "chunked") refuse_syntax("the only Transfer-Encoding is chunked");
        return std::nullopt;
    }
    if (value.empty() || value.find_first_not_of("0123456789") != std::string_view::npos) {
        refuse_syntax("Content-Length is not a number");
    }
    uint64_t bytes = UINT64_MAX;  // stays if there are too many digits
    std::from_chars(value.data(), value.data() + value.size(), bytes);
    return bytes;
}

void check_header(std::string_view name, std::string_view value) {
    constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
    if (name.empty() || name.find_first_not_of(kNameLetters) != std::string_view::npos) {
        refuse_syntax("a header is folded, or has a bad name");
    }
    const auto is_control = [](unsigned char letter) { return (letter < ' ' && letter != '\t') || letter == 0x7f; };
    if (std::ranges::any_of(value, is_control)) refuse_syntax("a header holds a control character");
}

/// The library would act on these or refuse them, each version and build of it in another way.
bool is_hidden_from_library(const std::string& name) {
    constexpr std::array kNames{"accept", "accept-encoding", "connection", "content-encoding",
                                "expect", "range",           "upgrade"};
    return std::ranges::count(kNames, name) > 0;
}

/// Whether a header's list, in which case means nothing, has this member.
bool lists(std::string_view value, std::string_view member) {
    return std::ranges::count(split_trimmed(ascii_lowercase(value), ','), member) > 0;
}

/// A target may be a whole URL, as clients write it for a proxy. This leaves its path.
void drop_origin(std::string_view request_line, Connection& connection, Head& head) {
    const size_t start = request_line.find(' ') + 1;
    const std::string target = ascii_lowercase(request_line.substr(start));
    if (!target.starts_with("http://") && !target.starts_with("https://")) return;
    const size_t size = target.find_first_of("/? ", target.find("//") + 2);
    if (size == std::string::npos || target[size] != '/') return;
    connection.discard(start, size);
    head.bytes -= size;
}

}  // namespace

Head await_head(Connection& connection) {
    const char first = connection.unread().front();
    if (first < 'A' || first > 'Z') refuse_syntax("it begins with no method; note that this port has no TLS");

    Head head{.body_bytes = 0};
    const std::string_view request_line = await_line(connection, head);
    const bool is_old = request_line.ends_with(" HTTP/1.0");
    if (!is_old && !request_line.ends_with(" HTTP/1.1")) refuse_syntax("its version must be 1.1 or 1.0");
    drop_origin(request_line, connection, head);
    bool has_length = false;
    for (size_t count = 1;; ++count) {
        const std::string_view line = await_line(connection, head);
        if (line.empty()) return head;
        if (count > kMaxHeaders) refuse(431, fmt::format("the request has more than {} headers", kMaxHeaders));
        const size_t colon = line.find(':');
        if (colon == std::string_view::npos) refuse_syntax("a header has no colon");
        const std::string name = ascii_lowercase(line.substr(0, colon));
        const std::string_view value = trimmed(line.substr(colon + 1));
        check_header(name, value);
        if (name == "content-encoding" && ascii_lowercase(value) != "identity") {
            head.content_encoding += ascii_lowercase(value);
        }
        if (name == "authorization" || name == "x-api-key") head.keys.emplace_back(value);
        if (name == "x-request-id") head.request_id = value;
        if (name == "connection" && lists(value, "close")) head.asks_to_close = true;
        if (name == "expect" && lists(value, "100-continue")) head.awaits_continue = !is_old;
        if (name == "content-length" || name == "transfer-encoding") {
            if (std::exchange(has_length, true)) refuse_syntax("the length of its body is given twice");
            head.body_bytes = read_body_length(name, value);
        } else if (is_hidden_from_library(name)) {
            head.bytes -= line.size() + 2;
            connection.discard(head.bytes, line.size() + 2);
        }
    }
}

std::string_view path_in(std::string_view request) {
    request.remove_prefix(std::min(request.find('/'), request.size()));
    return request.substr(0, request.find_first_of(" ?\r\n"));
}

}  // namespace vkserve::http
