// drive_hub MODEL [FILE]: fetches a model and prints its path. SIGTERM cancels.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>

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
        const auto path = vkserve::fetch_model({argv[1], argc > 2 ? argv[2] : "", [] { return terminated != 0; }});
        fmt::print("{}\n", path.string());
    } catch (const vkserve::Error& error) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
    }
}
