// drive_hub MODEL [FILE]: fetches a model and prints its path. SIGTERM cancels.
// With WITH_PROJECTOR set, it fetches the projector too, and prints that path instead.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/files/hub.h"

namespace {
volatile std::sig_atomic_t terminated = 0;
}

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    spdlog::set_default_logger(spdlog::stderr_logger_st("hub"));
    std::signal(SIGTERM, [](int) { terminated = 1; });
    try {
        const vkserve::HubRequest request{argv[1], argc > 2 ? argv[2] : "", [] { return terminated != 0; }};
        const auto path = std::getenv("WITH_PROJECTOR") != nullptr
                              ? vkserve::fetch_model_and_projector(request).projector
                              : vkserve::fetch_model(request);
        fmt::print("{}\n", path.string());
    } catch (const vkserve::Error& error) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
    }
}
