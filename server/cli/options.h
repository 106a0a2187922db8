#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "server/api/backend.h"
#include "server/cli/bench.h"
#include "server/cli/perplexity.h"
#include "server/cli/promotion.h"
#include "server/cli/selftest.h"
#include "server/http/server.h"
#include "server/log/log.h"

namespace vkserve::cli {

enum class Command : uint8_t { kServe, kRun, kDevices, kTokenize, kBench, kPerplexity, kSelftest, kValidate, kCompare };

/// Where the model is: at `path`, or in `repository`.
struct ModelSource {
    std::string path;
    std::string repository;       // OWNER/NAME[:QUANT]
    std::string file;             // in the repository
    bool seeks_projector = true;  // there, unless one is named
};

/// What the command line, the environment and the config file say. Each command reads its own part.
struct Options {
    Command command = Command::kServe;
    bool lists_devices = false;  // this and the next take the place of the command
    bool is_dry_run = false;
    log::Options log;
    ModelSource model;
    std::string draft_repository;  // -hfd
    bool expects_draft = false;    // --spec-type draft-simple
    api::BackendOptions backend;
    bool penalises_whole_context = false;  // --repeat-last-n -1
    http::ServerOptions http;
    bool shows_page = true;
    std::chrono::milliseconds time_to_drain{25'000};  // within the 30 seconds that Kubernetes allows
    std::optional<std::string> prompt;
    std::vector<std::string> image_paths;  // of the first message
    BenchOptions bench;
    PerplexityOptions perplexity;
    SelftestOptions selftest;
    ValidateOptions validate;
    CompareOptions compare;
    std::vector<std::string> warnings;  // of settings that were given and have no effect
};

/// A setting that cannot be understood, or is refused.
class UsageError : public Error {
public:
    using Error::Error;
};

/// `arguments` follow the program's name. Returns nothing after printing the help, the version or the like.
std::optional<Options> parse_options(std::vector<std::string> arguments);

}  // namespace vkserve::cli
