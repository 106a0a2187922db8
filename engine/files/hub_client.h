#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "engine/base/error.h"

namespace vkserve::hub {

/// A failure that may pass, such as a lost connection or status 503.
class PassingError : public Error {
public:
    using Error::Error;
};

class Cancelled : public Error {
public:
    Cancelled() : Error("the download was cancelled") {}
};

/// Empty if the variable is not set.
std::string environment(const char* name);

/// Percent-encodes all but the slashes.
std::string escape_path(std::string_view path);

struct Transfer {
    std::string target;   // the URL's part after the endpoint, from its slash on
    uint64_t offset = 0;  // of the first byte wanted
    /// Takes the body piece by piece. The first position is `offset`, or 0 if the server sends the whole.
    std::function<void(uint64_t position, std::string_view bytes)> receive;
    std::chrono::milliseconds deadline{0};  // for the whole transfer; 0: none
};

/// HTTP requests to the hub that the environment names, with its token and certificates.
class Client {
public:
    explicit Client(std::function<bool()> cancelled);

    /// Follows redirects. Returns the Link header, or nothing.
    std::string get(const Transfer& transfer) const;  // NOLINT(modernize-use-nodiscard): few callers want the header

    /// Calls `attempt` until it ends without a PassingError. Gives up after several in a row during which `progress`
    /// reached no new height.
    void retry(const std::function<void()>& attempt, const std::function<uint64_t()>& progress = {}) const;

    // These throw Cancelled if the caller has asked for that.
    void check_cancelled() const;
    void pause(std::chrono::milliseconds duration) const;

private:
    std::function<bool()> cancelled_;
    std::string endpoint_;
    std::string token_;
    std::chrono::seconds stall_limit_{30};
};

}  // namespace vkserve::hub
