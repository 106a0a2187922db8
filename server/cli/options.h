#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "server/api/backend.h"
#include "server/cli/bench.h"
#include "server/cli/perplexity.h"
#include "server/cli/selftest.h"
#include "server/http/server.h"

namespace vkserve::cli {

enum class Command : uint8_t { kServe, kRun, kDevices, kTokenize, kBench, kPerplexity, kSelftest };

/// Where the model is: at `path`, or in `repository`.
struct ModelSource {
    std::string path;
    std::string repository;  // OWNER/NAME[:QUANT]
    std::string file;        // in the repository
};

/// What the command line and the environment say. Each command reads its own part.
struct Options {
    Command command = Command::kServe;
    bool verbose = false;
    ModelSource model;
    api::BackendOptions backend;
    http::ServerOptions http;
    std::optional<std::string> prompt;
    BenchOptions bench;
    PerplexityOptions perplexity;
    SelftestOptions selftest;
    std::vector<std::string> warnings;  // of settings that were given and have no effect
};

/// A command line that cannot be understood.
class UsageError : public Error {
public:
    using Error::Error;
};

/// `arguments` follow the program's name. Returns nothing after printing the help or the version.
std::optional<Options> parse_options(std::vector<std::string> arguments);

}  // namespace vkserve::cli
