#pragma once

// What a client may cost. docs/limits.md states these figures.

#include <chrono>
#include <cstddef>

namespace vkserve::http {

/// Those that flags set.
struct Limits {
    /// To send a whole request, from its first byte. Also for a client that is idle, or does not read.
    std::chrono::milliseconds timeout{60'000};
    size_t connections = 4096;
    size_t body_bytes = size_t{16} << 20;
    size_t all_bodies_bytes = size_t{256} << 20;  // counts as at least `body_bytes`
};

inline constexpr size_t kMaxHeadBytes = size_t{32} << 10;  // the request line and the headers
inline constexpr size_t kMaxLineBytes = 8192;              // one of those, with its CRLF
inline constexpr size_t kMaxHeaders = 100;
inline constexpr size_t kMaxRequestIdBytes = 128;
inline constexpr size_t kSmallBodyBytes = size_t{64} << 10;  // of each body: never refused for lack of memory
inline constexpr int kMaxUnsentBytes = 128 << 10;            // in a socket; past it, a reply waits for its client

// Past Limits::connections, this many more get this long to ask for /health or to hear a refusal.
inline constexpr size_t kSpareConnections = 256;
inline constexpr std::chrono::milliseconds kSpareTime{1000};

inline constexpr std::chrono::milliseconds kLingerTime{5000};  // to finish an upload that has been refused
inline constexpr std::chrono::seconds kCommentInterval{5};     // of silence in an event stream

}  // namespace vkserve::http
