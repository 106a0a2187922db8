#pragma once

// From readings to a duty. Pure arithmetic: the governor brings the times.

#include <optional>

#include "engine/thermal/limits.h"

namespace vkserve::thermal {

/// One loop for the temperature and one for the power; the lower duty counts.
class DutyControl {
public:
    static constexpr double kLeastDuty = 0.05;  // heat from elsewhere must not stop the answers
    static constexpr double kBlindDuty = 0.25;  // the most while a sensor has failed
    static constexpr double kBlindSeconds = 2;  // without a reading; drivers refuse one now and then

    explicit DutyControl(const Limits& limits) : limits_(limits), for_heat_(limits.duty), for_power_(limits.duty) {}

    /// `seconds` have passed since the last call, and the device has finished `busy_seconds` of work.
    void update(double seconds, double busy_seconds, const Reading& reading);

    [[nodiscard]] double duty() const;
    [[nodiscard]] bool blind() const { return unread_seconds_ >= kBlindSeconds; }

private:
    [[nodiscard]] double bounded(double duty) const;
    void follow_heat(double seconds, double celsius);
    void follow_power(double seconds, double watts);

    Limits limits_;
    double for_heat_;  // the duty that each loop asks for
    double for_power_;
    double busy_share_ = 0;          // smoothed
    std::optional<double> celsius_;  // smoothed
    double holding_duty_ = 0;        // the estimate of the duty that holds the temperature at its limit
    double unread_seconds_ = 0;
};

}  // namespace vkserve::thermal
