#pragma once

// Where the log goes, and how its lines look. Code writes plain lines through spdlog.

#include <spdlog/common.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/json.h"

namespace vkserve::log {

/// What is logged. The numbers are llama-server's.
enum class Verbosity : uint8_t { kErrors = 1, kWarnings, kNormal, kDebug };

enum class Format : uint8_t { kText, kJson };

struct Options {
    Verbosity verbosity = Verbosity::kNormal;
    Format format = Format::kText;
    std::string file;  // if not empty, it gets a copy
};

/// Logs to standard error, as standard output is for results. Call it while there is only one thread.
void configure(const Options& options);

Format format();

/// A line with the members of the object `fields`: its own members in JSON, and `name=value` in text.
void event(spdlog::level::level_enum level, std::string_view message, const Json& fields);

}  // namespace vkserve::log
