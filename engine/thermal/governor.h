#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "engine/thermal/duty_control.h"
#include "engine/thermal/limits.h"
#include "engine/thermal/sensors.h"

namespace vkserve::thermal {

/// Keeps one physical card within its limits by pausing between its submissions. Any thread may call any method.
/// Times are seconds on one steady clock.
class Governor {
public:
    static constexpr double kSteeringSeconds = 0.25;
    static constexpr double kSubmissionSeconds = 0.025;  // the aim: short against the time that a chip takes to heat
    static constexpr double kMostSavedSeconds = 0.05;    // of rest; enough to make up for a sleep that ran over
    static constexpr double kMostSteeredSavedSeconds = 0.5;  // so that the CPU's layers count as the GPU's rest
    static constexpr double kLongestPause = 5;  // a driver that compiles within a submission can take minutes

    struct State {
        std::string device;
        Limits limits;
        Reading reading;
        double duty = 1;
        double busy_seconds = 0;
        double paused_seconds = 0;  // in which work was waiting
        bool blind = false;         // a sensor has failed
    };

    /// Logs what it will do. Fails if a limit has no sensor.
    Governor(const Card& card, const Limits& limits, const std::filesystem::path& sysfs);
    ~Governor();

    /// Calls steer() from now on, on a thread of its own, whose readings are thus not in step with the pauses.
    void start();

    /// Waits until the card is free and has rested, and then calls `work`, which submits and waits for the end.
    /// Returns the seconds of that call alone.
    double take_turn(const std::function<void()>& work);

    [[nodiscard]] State state() const;

    /// What start() and take_turn() do between looks at the clock.
    void steer(double now);
    [[nodiscard]] double rested_at() const;
    void record_work(double start, double end);

private:
    void report_failure(bool worked);

    std::mutex turn_;  // held from the start of a pause to the end of the work

    std::mutex steering_;  // for the next five, and held while sensors are read, which can be slow
    Sensors sensors_;
    DutyControl control_;
    std::optional<double> steered_at_;
    double busy_when_steered_ = 0;
    bool warned_ = false;

    mutable std::mutex mutex_;  // for the next four
    State state_;
    double rested_for_ceiling_ = 0;  // when the rest that each duty asks for is over
    double rested_for_steering_ = 0;
    bool stopping_ = false;

    std::condition_variable stop_;
    std::thread thread_;
};

}  // namespace vkserve::thermal
