// The governor against simulated devices, on a simulated clock. Their readings go through real files.

#include "engine/thermal/governor.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include "tests/engine/thermal/fake_sysfs.h"

namespace vkserve::thermal {
namespace {

/// A case with one thermal mass, and a chip that is a few degrees above it whenever it works.
struct Body {
    double seconds = 60;  // the time constant
    double sensor_lag = 2;
    double idle_celsius = 35;
    double full_celsius = 82;
    double chip_share = 0.1;  // of the rise
    double idle_watts = 2;
    double full_watts = 12;
    bool averages_power = true;  // over a second; otherwise it shows the instant
};

struct Sample {
    double celsius;  // the true one
    double watts;    // the true mean since the previous sample
    double duty;
    double busy_share;
};
using Samples = std::vector<Sample>;

double mean_of(std::span<const Sample> samples, double Sample::* field) {
    double sum = 0;
    for (const Sample& sample : samples) sum += sample.*field;
    return sum / static_cast<double>(samples.size());
}

double most_of(std::span<const Sample> samples, double Sample::* field) {
    return std::ranges::max(samples, {}, field).*field;
}

double spread_of(std::span<const Sample> samples, double Sample::* field) {
    return most_of(samples, field) - std::ranges::min(samples, {}, field).*field;
}

class Simulation : public FakeSysfs {
protected:
    void begin(const Body& simulated, const Limits& limits) {
        body = simulated;
        now_ = work_start_ = work_end_ = chip_ = 0;
        case_ = sensed_ = body.idle_celsius;
        watts_ = body.idle_watts;
        write_sensors();
        governor.emplace(Card{"Vulkan0", kAddress}, limits, root);
        governor->steer(now_);
    }

    Samples run(double seconds, bool has_work = true) {
        Samples samples;
        for (const double end = now_ + seconds; now_ < end;) {
            const double share = work_for(Governor::kSteeringSeconds, has_work);
            const double watts = std::lerp(body.idle_watts, body.full_watts, share);
            const double rise = body.full_celsius - body.idle_celsius;
            lag(case_, body.idle_celsius + rise * (1 - body.chip_share) * share, body.seconds);
            lag(chip_, rise * body.chip_share * share, 1);
            lag(sensed_, case_ + chip_, body.sensor_lag);
            lag(watts_, watts, 1);
            if (sensors_work) write_sensors();
            governor->steer(now_);
            samples.push_back({case_ + chip_, watts, governor->state().duty, share});
        }
        return samples;
    }

    Body body;
    double submission_seconds = 0.02;
    double oversleep_seconds = 0.0005;
    bool sensors_work = true;
    std::optional<Governor> governor;

private:
    static void lag(double& value, double target, double seconds) {
        value += (target - value) * (1 - std::exp(-Governor::kSteeringSeconds / seconds));
    }

    /// Returns the share of the time in which the device was busy.
    double work_for(double seconds, bool has_work) {
        const double end = now_ + seconds;
        double busy = 0;
        while (true) {
            if (work_end_ > now_) {
                busy += std::max(std::min(work_end_, end) - std::max(work_start_, now_), 0.0);
                if (work_end_ > end) break;
                now_ = work_end_;
                governor->record_work(work_start_, work_end_);
            }
            if (!has_work) break;
            work_start_ = governor->rested_at() > now_ ? governor->rested_at() + oversleep_seconds : now_;
            work_end_ = work_start_ + submission_seconds * std::uniform_real_distribution(0.5, 1.5)(random_);
        }
        now_ = end;
        return busy / seconds;
    }

    void write_sensors() {
        put(monitor + "temp1_input", 1000 * std::lround(sensed_ + std::normal_distribution(0.0, 0.4)(random_)));
        const double instant = work_start_ <= now_ && now_ < work_end_ ? body.full_watts : body.idle_watts;
        put(monitor + "power1_input", std::lround(1e6 * (body.averages_power ? watts_ : instant)));
    }

    double now_ = 0;
    double work_start_ = 0;
    double work_end_ = 0;
    double case_ = 0;  // degrees
    double chip_ = 0;  // degrees above the case
    double sensed_ = 0;
    double watts_ = 0;  // smoothed
    std::mt19937 random_{1};
};

TEST_F(Simulation, ReachesEightyTwoDegreesUnlessItIsHeld) {
    begin({}, {});
    EXPECT_NEAR(run(400).back().celsius, 82, 0.2);
}

TEST_F(Simulation, SettlesAtTheLimitWithoutOscillating) {
    submission_seconds = 0.04;
    for (const Body& device : {Body{8, 1}, Body{20, 4}, Body{60, 2}, Body{300, 5}, Body{30, 2, 50, 120}}) {
        SCOPED_TRACE(device.seconds);
        begin(device, {.celsius = 68});
        const Samples rising = run(360 + 2 * device.seconds);
        const Samples settled = run(240);
        fmt::print("{:3} s: peak {:.2f} C, then {:.2f} C within a band of {:.2f}, at a duty of {:.2f}\n",
                   device.seconds, std::max(most_of(rising, &Sample::celsius), most_of(settled, &Sample::celsius)),
                   mean_of(settled, &Sample::celsius), spread_of(settled, &Sample::celsius),
                   mean_of(settled, &Sample::duty));
        EXPECT_LT(most_of(rising, &Sample::celsius), 69.5);
        EXPECT_NEAR(mean_of(settled, &Sample::celsius), 68, 0.3);
        EXPECT_LT(spread_of(settled, &Sample::celsius), 1);  // a step of the sensor
        EXPECT_LT(spread_of(settled, &Sample::duty), 0.1);   // a heavy case would hide a duty that swings
        const double holding = (68 - device.idle_celsius) / (device.full_celsius - device.idle_celsius);
        EXPECT_NEAR(mean_of(settled, &Sample::busy_share), holding, 0.02);
    }
}

TEST_F(Simulation, DoesNotOvershootAfterIdlingOrWhenTheRoomWarmsUp) {
    begin({.seconds = 20}, {.celsius = 68});
    run(300, false);
    const Samples burst = run(300);
    EXPECT_EQ(burst.front().duty, 1);
    EXPECT_LT(most_of(burst, &Sample::celsius), 69);
    Samples warming;
    for (int degrees = 0; degrees < 10; ++degrees) {
        ++body.idle_celsius, ++body.full_celsius;
        std::ranges::copy(run(30), std::back_inserter(warming));
    }
    EXPECT_LT(most_of(warming, &Sample::celsius), 69.5);
}

TEST_F(Simulation, SteersOnlyBetweenTheLeastDutyAndTheCeiling) {
    begin({.seconds = 10}, {.duty = 0.4, .celsius = 68, .watts = 100});
    const Samples cool = run(100);
    EXPECT_EQ(most_of(cool, &Sample::duty), 0.4);
    EXPECT_EQ(spread_of(cool, &Sample::duty), 0);

    begin({.idle_celsius = 75}, {.celsius = 68});
    EXPECT_NEAR(mean_of(run(100), &Sample::busy_share), DutyControl::kLeastDuty, 0.002);
}

TEST_F(Simulation, HoldsTheMeanPowerToItsLimit) {
    for (const bool averages : {true, false}) {
        begin({.averages_power = averages}, {.celsius = 68, .watts = 6});
        run(30);
        const Samples settled = run(averages ? 200 : 1000);  // the mean of instants is known only slowly
        EXPECT_NEAR(mean_of(settled, &Sample::watts), 6, averages ? 0.1 : 0.3);
        if (!averages) continue;
        EXPECT_LT(spread_of(settled, &Sample::duty), 0.03);
        run(60, false);
        EXPECT_LT(mean_of(run(3), &Sample::watts), 7.5);
    }
}

TEST_F(Simulation, SlowsDownWhileASensorIsDead) {
    begin({.seconds = 20}, {.celsius = 68});
    const double duty = run(300).back().duty;
    sensors_work = false;
    put(monitor + "temp1_input", "");
    EXPECT_EQ(run(1).back().duty, duty);
    EXPECT_FALSE(governor->state().blind);
    EXPECT_EQ(run(30).back().duty, DutyControl::kBlindDuty);
    EXPECT_TRUE(governor->state().blind);
    EXPECT_EQ(governor->state().reading.celsius, std::nullopt);

    sensors_work = true;
    const Samples recovered = run(300);
    EXPECT_FALSE(governor->state().blind);
    EXPECT_LT(most_of(recovered, &Sample::celsius), 70);
    EXPECT_NEAR(recovered.back().celsius, 68, 0.5);
}

TEST_F(Simulation, KeepsTheDutyOfShortStepsWhenSleepsRunOver) {
    submission_seconds = 0.002;
    for (const double oversleep : {0.0, 0.001, 0.01}) {
        oversleep_seconds = oversleep;
        begin({}, {.duty = 0.5});
        EXPECT_NEAR(mean_of(run(10), &Sample::busy_share), 0.5, 0.005) << oversleep;
    }
}

TEST_F(Simulation, TakesTheCpusShareOfEachTokenForRest) {
    begin({}, {.watts = 6});
    ASSERT_NEAR(run(60).back().duty, 0.4, 0.05);
    for (int token = 0; token < 20; ++token) {
        run(0.75, false);
        EXPECT_NEAR(run(0.25).back().busy_share, 1, 1e-9) << token;
    }
}

TEST(Rest, IsNeitherSavedUpNorOwedWithoutBound) {
    Governor governor({"Vulkan0"}, {.duty = 0.25}, "");
    governor.record_work(1000, 1000.1);
    EXPECT_NEAR(governor.rested_at(), 1000.4 - Governor::kMostSavedSeconds, 1e-9);
    governor.record_work(2000, 2060);
    EXPECT_EQ(governor.rested_at(), 2060 + Governor::kLongestPause);
}

TEST(Turns, NeverOverlapAndStartOnlyAfterTheRest) {
    Governor governor({"Vulkan0"}, {.duty = 0.2}, "");
    std::atomic<int> working = 0;
    const auto take_turns = [&] {
        for (int turn = 0; turn < 10; ++turn) {
            governor.take_turn([&] {
                const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
                EXPECT_GE(now.count() + 1e-6, governor.rested_at());
                EXPECT_EQ(++working, 1);
                std::this_thread::sleep_for(std::chrono::milliseconds(2));
                --working;
            });
        }
    };
    std::thread other(take_turns);
    take_turns();
    other.join();
    EXPECT_GE(governor.state().busy_seconds, 0.04);
}

}  // namespace
}  // namespace vkserve::thermal
