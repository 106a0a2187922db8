#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <cstdio>

#include "engine/files/hub.h"
#include "engine/models/model.h"
#include "server/cli/bench.h"
#include "server/cli/perplexity.h"
#include "server/cli/tokenize.h"
#include "server/promote/validate/pass_server.h"

namespace vkserve::cli {
namespace {

int run_command(const Options& options) {
    // Before a download of gigabytes. The server does the same once it listens.
    const bool downloads = !options.model.repository.empty() && !options.lists_devices && options.validate.url.empty();
    const bool serves = options.command == Command::kServe && !options.is_dry_run;
    if (downloads && !serves) runtime::check_gpus(options.backend.load);
    if (options.lists_devices || options.is_dry_run) {
        options.lists_devices ? list_devices() : print_plan(options);
        return kExitSuccess;
    }
    switch (options.command) {
        case Command::kServe:
            return run_server(options);
        case Command::kTokenize:
            run_tokenize(locate_model(options.model));
            break;
        case Command::kRun:
            run_chat(options);
            break;
        case Command::kDevices:
            run_devices(options.backend.load.device_profile);
            break;
        case Command::kBench:
            run_bench(models::open_model(locate_model(options.model), options.backend.load.weights),
                      options.backend.load, options.bench);
            break;
        case Command::kPerplexity:
            run_perplexity(models::open_model(locate_model(options.model), options.backend.load.weights),
                           options.backend.load, options.perplexity);
            break;
        case Command::kSelftest:
            return run_selftest(options.backend.load, options.selftest) ? kExitSuccess : kExitFailure;
        case Command::kValidate:
            run_validate(options);
            break;
        case Command::kCompare:
            return run_compare(options.compare);
    }
    return kExitSuccess;
}

}  // namespace

int run_program(std::vector<std::string> arguments) {
    int failure = kExitFailure;
    try {
        log::configure({});
        const std::optional<Options> options = parse_options(std::move(arguments));
        if (!options) return kExitSuccess;
        // A failure of our own must not read as a verdict on the candidate.
        if (options->command == Command::kCompare) failure = kExitInconclusive;
        log::configure(options->log);
        if (promote::attach_as_pass()) promote::serve_pass(options->backend, options->http.limits);
        for (const std::string& warning : options->warnings) spdlog::warn("{}", warning);
        const int status = run_command(*options);
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
        return status;
    } catch (const UsageError& error) {
        fmt::print(stderr, "vkserve: {}\nSee --help.\n", error.what());
        return kExitUsage;
    } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
        return failure;
    }
}

std::filesystem::path locate_model(const ModelSource& source, std::function<bool()> cancelled) {
    if (source.repository.empty()) return source.path;
    return fetch_model({.model = source.repository, .file = source.file, .cancelled = std::move(cancelled)});
}

api::BackendOptions with_located_draft(const Options& options, const std::function<bool()>& cancelled) {
    api::BackendOptions settings = options.backend;
    if (options.draft_repository.empty()) return settings;
    try {
        settings.load.weights.draft = locate_model({.repository = options.draft_repository}, cancelled);
    } catch (const Error& error) {
        if (cancelled && cancelled()) throw;
        models::warn_of_unused_draft(error.what());
    }
    return settings;
}

}  // namespace vkserve::cli
