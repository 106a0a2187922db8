#include "engine/thermal/governor.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "engine/files/mapped_file.h"

namespace vkserve::thermal {
namespace {

using Seconds = std::chrono::duration<double>;

double steady_seconds() { return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

Governor::Governor(const Card& card, const Limits& limits, const std::filesystem::path& sysfs)
    : sensors_(sysfs, card, limits),
      control_(limits),
      state_{.device = card.name, .limits = limits, .duty = limits.duty} {
    if (limits.duty < 1) spdlog::info("{} works at most {:g}% of the time", card.name, 100 * limits.duty);
    if (limits.celsius) {
        std::vector<std::string> files(sensors_.thermometers().size());
        std::ranges::transform(sensors_.thermometers(), files.begin(), printable_path);
        spdlog::info("{} is held to {:g} C, as read from {}", card.name, *limits.celsius, fmt::join(files, ", "));
    }
    if (limits.watts) {
        spdlog::info("{} is held to {:g} W, as read from {}", card.name, *limits.watts,
                     printable_path(sensors_.meter()));
    }
}

Governor::~Governor() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    stop_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void Governor::start() {
    if (!state().limits.steers()) return;
    steer(steady_seconds());  // a card that is hot already starts slowly
    thread_ = std::thread([this] {
        std::unique_lock lock(mutex_);
        while (!stop_.wait_for(lock, Seconds(kSteeringSeconds), [this] { return stopping_; })) {
            lock.unlock();
            steer(steady_seconds());
            lock.lock();
        }
    });
}

double Governor::take_turn(const std::function<void()>& work) {
    const std::lock_guard turn(turn_);
    const double arrival = steady_seconds();
    if (const double pause = rested_at() - arrival; pause > 0) {
        std::this_thread::sleep_for(Seconds(pause));
        const std::lock_guard lock(mutex_);
        state_.paused_seconds += steady_seconds() - arrival;
    }
    const double start = steady_seconds();
    work();
    const double end = steady_seconds();
    record_work(start, end);
    return end - start;
}

Governor::State Governor::state() const {
    const std::lock_guard lock(mutex_);
    return state_;
}

void Governor::steer(double now) {
    const std::lock_guard steering(steering_);
    const Reading reading = sensors_.read(now);
    const double busy = state().busy_seconds;
    control_.update(now - steered_at_.value_or(now), busy - busy_when_steered_, reading);
    report_failure(busy > busy_when_steered_);
    steered_at_ = now;
    busy_when_steered_ = busy;

    const std::lock_guard lock(mutex_);
    state_.reading = reading;
    state_.duty = control_.duty();
    state_.blind = control_.blind();
}

// The sensors of an idle card may be powered down with it, which is worth no warning.
void Governor::report_failure(bool worked) {
    if (control_.blind() && worked && !warned_) {
        spdlog::warn("{} gives no reading, so {} works at most {:.0f}% of the time until it does",
                     printable_path(sensors_.failed()), state().device, 100 * control_.duty());
        warned_ = true;
    } else if (!control_.blind() && warned_) {
        spdlog::info("the sensors of {} give readings again", state().device);
        warned_ = false;
    }
}

double Governor::rested_at() const {
    const std::lock_guard lock(mutex_);
    return std::max(rested_for_ceiling_, rested_for_steering_);
}

// Work is charged from when it could have started, so a late start, for any reason, shortens the next pause.
void Governor::record_work(double start, double end) {
    const std::lock_guard lock(mutex_);
    const auto charge = [&](double& rested, double duty, double most_saved) {
        rested = std::min(std::max(rested, start - most_saved) + (end - start) / duty, end + kLongestPause);
    };
    charge(rested_for_ceiling_, state_.limits.duty, kMostSavedSeconds);
    charge(rested_for_steering_, state_.duty, kMostSteeredSavedSeconds);
    state_.busy_seconds += end - start;
}

}  // namespace vkserve::thermal
