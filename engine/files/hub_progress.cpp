#include "engine/files/hub_progress.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace vkserve::hub {
namespace {

using namespace std::chrono_literals;

constexpr auto kBarInterval = 100ms;
constexpr auto kLineInterval = 10000ms;
constexpr size_t kBarWidth = 30;

}  // namespace

std::string describe_bytes(uint64_t bytes) {
    const auto size = static_cast<double>(bytes);
    if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
    return size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.1f} kB", size / 1e3);
}

Progress::Progress(std::string name, uint64_t done, uint64_t total)
    : name_(std::move(name)), done_at_start_(done), total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {
    spdlog::info("downloading {} ({}){}", name_, describe_bytes(total),
                 done > 0 ? ", from " + describe_bytes(done) : "");
}

Progress::~Progress() {
    if (bar_drawn_) std::fputs("\n", stderr);
}

void Progress::update(uint64_t done) {
    const Clock::time_point now = Clock::now();
    const bool finishes_bar = on_terminal_ && done == total_;
    if (now - last_shown_ < (on_terminal_ ? kBarInterval : kLineInterval) && !finishes_bar) return;
    last_shown_ = now;
    done_at_start_ = std::min(done_at_start_, done);  // the server may have started over
    const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-3);
    const double share = total_ > 0 ? static_cast<double>(done) / static_cast<double>(total_) : 1;
    const auto speed = static_cast<uint64_t>(static_cast<double>(done - done_at_start_) / seconds);
    const std::string figures =
        fmt::format("{:3}% of {}, {}/s", static_cast<int>(100 * share), describe_bytes(total_), describe_bytes(speed));
    if (!on_terminal_) return spdlog::info("{}: {}", name_, figures);
    const std::string filled(static_cast<size_t>(share * kBarWidth), '#');
    std::fputs(fmt::format("\r[{:{}}] {}\x1b[K", filled, kBarWidth, figures).c_str(), stderr);
    bar_drawn_ = true;
}

}  // namespace vkserve::hub
