#include "engine/thermal/duty_control.h"

#include <algorithm>
#include <cmath>

namespace vkserve::thermal {
namespace {

// A fanless device runs about 50 degrees hotter at full duty than at none, which makes the loop's gain 3. With more,
// a light device with a slow sensor rings, and each 1-degree step of a reading jolts the duty.
constexpr double kDutyPerDegree = 0.06;

// Time constants, in seconds.
constexpr double kHoldingSeconds = 60;  // less lets a heavy heat sink overshoot
constexpr double kReadingSeconds = 1;
constexpr double kBusySeconds = 2;   // several pauses, even at the least duty
constexpr double kPowerSeconds = 4;  // four times the second over which drivers average

constexpr double kLongestUpdate = 1;  // seconds; after a suspension, one reading must not stand for all the gap

void approach(double& value, double target, double seconds, double time_constant) {
    value -= (target - value) * std::expm1(-seconds / time_constant);
}

}  // namespace

void DutyControl::update(double seconds, double busy_seconds, const Reading& reading) {
    const double step = std::min(seconds, kLongestUpdate);
    if (seconds > 0) approach(busy_share_, busy_seconds / seconds, step, kBusySeconds);
    if (limits_.celsius && reading.celsius) follow_heat(step, *reading.celsius);
    if (limits_.watts && reading.watts) follow_power(step, *reading.watts);
    const bool unread = (limits_.celsius && !reading.celsius) || (limits_.watts && !reading.watts);
    unread_seconds_ = unread ? unread_seconds_ + seconds : 0;
}

double DutyControl::duty() const { return std::min({for_heat_, for_power_, blind() ? kBlindDuty : 1}); }

double DutyControl::bounded(double duty) const { return std::min(std::max(duty, kLeastDuty), limits_.duty); }

// A proportional and integral controller. The integral follows the share of time that the device really worked, so it
// cannot wind up while the device is idle or something else holds it back. Nor does it rise during a warm-up at the
// ceiling, which says nothing of the duty that can last.
void DutyControl::follow_heat(double seconds, double celsius) {
    if (!celsius_) celsius_ = celsius;
    approach(*celsius_, celsius, seconds, kReadingSeconds);
    if (for_heat_ < limits_.duty || busy_share_ < holding_duty_) {
        approach(holding_duty_, busy_share_, seconds, kHoldingSeconds);
    }
    for_heat_ = bounded(holding_duty_ + kDutyPerDegree * (*limits_.celsius - *celsius_));
}

// Power follows the duty at once and about in proportion, so relative steps give every device the same gain. Their
// logarithms are linear in the reading, so a sensor that sees either a burst or a pause has its mean held to the limit.
void DutyControl::follow_power(double seconds, double watts) {
    const double spare = 1 - watts / *limits_.watts;
    const bool in_use = busy_share_ > for_power_ / 2;  // an idle device's low reading is no reason to allow more
    if (spare < 0 || in_use) for_power_ = bounded(for_power_ * std::exp(spare * seconds / kPowerSeconds));
}

}  // namespace vkserve::thermal
