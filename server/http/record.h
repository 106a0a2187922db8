#pragma once

// What is kept of a request, for the log and the metrics. It holds nothing from the body, and no key.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "engine/base/usage.h"
#include "server/http/error.h"

namespace vkserve::http {

struct Record {
    std::string id;
    std::string client;  // its address
    std::string method;  // this and the next are empty for a request that could not be read
    std::string path;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
    int status = 0;              // of the reply, or of the error that ended it
    std::string error;           // that error's code, or else its type
    std::optional<Usage> usage;  // if it asked for the model's time

    void note(const Problem& problem);

    /// Probes, scrapes and the page's polls come too often to be worth counting.
    [[nodiscard]] bool is_routine() const { return method != "POST" && status < 300; }
};

/// `given`, which is a request's X-Request-Id, if that is fit to be logged and sent back. Otherwise a random one.
std::string request_id(std::string_view given);

/// A JSON log gets every record that is not routine. The rest needs --verbose.
void log_record(const Record& record);

}  // namespace vkserve::http
