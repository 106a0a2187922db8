// `vkserve serve`: the life of the process, from listening through loading to draining.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <future>
#include <thread>

#include "engine/base/host.h"
#include "engine/base/supervisor.h"
#include "engine/base/utf8.h"
#include "server/api/service.h"
#include "server/cli/commands.h"
#include "server/cli/projector.h"
#include "server/ui/page.h"
#include "server/version/version.h"

namespace vkserve::cli {
namespace {

constexpr std::chrono::seconds kTimeToDisconnect{2};  // after the drain, for the last errors to be sent
constexpr std::chrono::milliseconds kPollInterval{25};

std::atomic<int> stop_signals{0};
std::atomic<int> time_to_stop{0};  // the main thread sleeps on this while it serves

/// Lock-free, so a signal handler may call it.
void wake_main_thread() {
    time_to_stop = 1;
    time_to_stop.notify_one();
}

bool asked_to_stop() { return stop_signals > 0; }

void count_stop_signals() {
    const auto handler = [](int /*number*/) {
        ++stop_signals;
        wake_main_thread();
    };
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
}

void wait_until(const std::function<bool()>& condition) {
    while (!condition()) std::this_thread::sleep_for(kPollInterval);
}

/// Loading cannot be interrupted, and leaves nothing to tidy up, so a signal ends the process on the spot.
auto unless_stopped(const auto& load) {
    auto loading = std::async(std::launch::async, load);
    while (loading.wait_for(kPollInterval) != std::future_status::ready) {
        if (!asked_to_stop()) continue;
        spdlog::info("stopped while loading");
        std::_Exit(kExitSuccess);
    }
    return loading.get();
}

/// Lets the requests under way finish, until time runs out or a second signal comes.
void drain(const http::Server& server, std::chrono::milliseconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    const auto requests = [&server] { return server.requests_under_way(); };
    spdlog::info("stopping; requests under way: {}", requests());
    wait_until([&] { return requests() == 0 || stop_signals > 1 || std::chrono::steady_clock::now() > deadline; });
}

void serve(const Options& options, api::Service& service, const http::Server& server) {
    unless_stopped([&] { runtime::check_gpus(options.backend.load); });  // before a download of gigabytes
    HubModel files;
    api::BackendOptions settings;
    try {
        files = locate_with_projector(options, asked_to_stop);
        settings = with_located_draft(options, asked_to_stop);
    } catch (const Error&) {
        if (!asked_to_stop()) throw;
        spdlog::info("stopped while downloading");
        return;
    }
    settings.engine.on_failure = wake_main_thread;
    const auto backend = unless_stopped([&] { return load_backend(files, settings); });
    service.open(backend);
    const std::string state = fmt::format("serving {} at {}", printable(backend->name), server.url());
    spdlog::info("{}", state);
    notify_supervisor("READY=1\nSTATUS=" + state);

    time_to_stop.wait(0);
    const std::optional<std::string> failure = backend->engine.failure();
    service.close();
    notify_supervisor("STOPPING=1\nSTATUS=finishing the requests under way");
    drain(server, options.time_to_drain);
    backend->engine.stop();
    if (failure) fail("the engine has failed: {}", *failure);
}

}  // namespace

int run_server(const Options& options) {
    count_stop_signals();
    keep_heaps_small();  // each connection has a thread
    api::Service service;
    std::vector<http::Route> routes = service.routes();
    if (options.shows_page) std::ranges::move(ui::page_routes(), std::back_inserter(routes));
    http::ServerOptions listening = options.http;
    listening.on_reply = [&service](const http::Record& record) { service.count(record); };
    spdlog::info("vkserve {}, commit {}", version(), commit());
    http::Server server(listening, std::move(routes));
    spdlog::info("listening at {}; loading the model", server.url());

    int status = kExitSuccess;
    try {
        serve(options, service, server);
    } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
        status = kExitFailure;
    }
    if (!server.stop(kTimeToDisconnect)) std::_Exit(status);  // a client that dawdles does not keep us
    return status;
}

}  // namespace vkserve::cli
