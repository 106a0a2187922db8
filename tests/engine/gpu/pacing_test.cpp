// The policy that cuts submissions, against devices whose times are invented.

#include "engine/gpu/pacing.h"

#include <gtest/gtest.h>

#include <cmath>

namespace vkserve::gpu {
namespace {

constexpr double kAim = 0.1;
constexpr uint32_t kChunk = 512;

/// Multiply-adds in a second, and the seconds that any submission takes besides.
struct Speeds {
    double product;
    double attention;
    double overhead = 1e-4;
};
constexpr Speeds kIntegrated{2e11, 2e10};
constexpr Speeds kLargeCard{4e13, 5e12, 1e-5};

/// Eight layers of a model of 8B, at `rows` tokens.
std::vector<Launch> step_of(uint32_t rows, uint32_t context) {
    std::vector<Launch> launches;
    for (int layer = 0; layer < 8; ++layer) {
        launches.push_back({.pipeline = {"norm"}, .grid = {rows, 1, 1}});
        launches.push_back(
            {.pipeline = {"attention"}, .grid = {rows, 8, 1}, .work = {8192.0 * rows, context, rows == 1}});
        for (int i = 0; i < 4; ++i) {
            launches.push_back({.pipeline = {"product"}, .grid = {1, 4096, 1}, .work = {5e7 * (rows + 8)}});
        }
    }
    return launches;
}

/// Runs steps as the stream does.
class Simulation {
public:
    explicit Simulation(Speeds its_speeds, double aim = kAim) : speeds(its_speeds), pacer_(aim, 8) {}

    /// The seconds of each submission, for rows that attend to `depth` positions.
    std::vector<double> run(uint32_t rows, uint32_t depth, uint32_t context = 0) {
        const std::vector<Launch> launches = step_of(rows, context > 0 ? context : std::bit_ceil(depth));
        const ops::Depths depths{depth, depth};
        Load unscaled;
        for (const Launch& launch : launches) unscaled.add(launch);
        Load whole;
        whole.add(unscaled, depths);
        if (pacer_.allows(whole)) return {submit(whole, false)};

        std::vector<double> times;
        Load all;
        for (Cursor at; at.launch < launches.size();) {
            const Segment segment = pacer_.cut(launches, at, depths);
            if (segment.end <= at) throw std::logic_error("no progress");
            times.push_back(submit(segment.load, segment.end.workgroup > 0));
            all.add(segment.load);
            at = segment.end;
        }
        EXPECT_NEAR(seconds_of(all) / seconds_of(whole), 1, 1e-9);
        return times;
    }

    Speeds speeds;

private:
    [[nodiscard]] double seconds_of(const Load& load) const {
        double seconds = speeds.overhead;
        for (const auto& [kind, work] : load.entries()) {
            seconds += work.multiply_adds / (kind == "attention" ? speeds.attention : speeds.product);
        }
        return seconds;
    }

    double submit(const Load& load, bool mid_launch) {
        const double seconds = seconds_of(load);
        pacer_.learn(load, {seconds, seconds}, mid_launch);
        return seconds;
    }

    Pacer pacer_;
};

double longest(const std::vector<double>& times) { return std::ranges::max(times); }

TEST(Pacing, KeepsADeepeningPrefillFarUnderAWatchdogWithoutShreddingIt) {
    Simulation device(kIntegrated);
    for (uint32_t depth = kChunk; depth <= 131072; depth += depth / 2) {
        const std::vector<double> times = device.run(kChunk, depth);
        EXPECT_LE(longest(times), 2 * kAim) << depth;
        double total = 0;
        for (const double seconds : times) total += seconds;
        EXPECT_TRUE(depth == kChunk || total / std::ssize(times) > kAim / 4) << depth;
    }
    EXPECT_GT(longest(Simulation(kIntegrated, INFINITY).run(kChunk, 131072)), 100);
}

// There, one launch of attention takes 27 s.
TEST(Pacing, IsNotMisledByShallowStepsIntoALongDispatchAtDepth) {
    Simulation device(kIntegrated);
    device.run(kChunk, 16, 131072);  // as the warm-up does
    for (uint32_t depth = 1; depth < 50; ++depth) device.run(1, depth);
    EXPECT_LE(longest(device.run(kChunk, 131072)), 2 * kAim);
}

TEST(Pacing, IsSafeOnAWeakDeviceBeforeAnythingIsMeasured) {
    EXPECT_LE(longest(Simulation({1e9, 1e9}).run(64, 8192)), 2 * kAim);
}

TEST(Pacing, SoonLeavesTheStepsOfAFastDeviceWhole) {
    Simulation device(kLargeCard);
    device.run(kChunk, kChunk);
    device.run(1, kChunk);
    for (uint32_t depth = kChunk; depth <= 4096; depth += kChunk) {
        EXPECT_EQ(device.run(kChunk, depth).size(), 1) << depth;
        EXPECT_EQ(device.run(1, depth).size(), 1) << depth;
    }
}

TEST(Pacing, FollowsADeviceThatSlowsDownAndRecovers) {
    Simulation device(kIntegrated);
    device.run(kChunk, 4096);
    const size_t usual = device.run(kChunk, 4096).size();
    device.speeds = {kIntegrated.product / 5, kIntegrated.attention / 5};
    device.run(kChunk, 4096);
    EXPECT_LE(longest(device.run(kChunk, 4096)), 2 * kAim);
    device.speeds = kIntegrated;
    device.run(kChunk, 4096);
    EXPECT_LE(device.run(kChunk, 4096).size(), usual + usual / 4);
}

TEST(Pacing, RecoversFromAStallThatIsNotTheWorksFault) {
    Simulation device(kLargeCard);
    device.run(1, 100);
    device.speeds.overhead = 60;
    device.run(1, 100);
    device.speeds = kLargeCard;
    device.run(1, 100);
    EXPECT_EQ(device.run(1, 100).size(), 1);
}

TEST(Pacing, TakesNoSliceOfALaunchAsProofThatTheRestIsQuick) {
    Load slice;
    slice.add(step_of(kChunk, 4096)[1], 0.01);
    Pacer pacer(kAim, 1);
    const double first = pacer.seconds(slice);
    pacer.learn(slice, {1e-6, 1e-6}, true);
    EXPECT_EQ(pacer.seconds(slice), first);
    pacer.learn(slice, {0.02, 0.02}, false);
    EXPECT_NEAR(pacer.seconds(slice), 0.01, 1e-5);
}

TEST(Pacing, TakesAHostThatCameLateForNoSlowDevice) {
    Load load;
    load.add(step_of(1, 1)[2]);
    Pacer pacer(kAim, 1);
    pacer.learn(load, {0.002, 0.002}, false);
    pacer.learn(load, {0, 30}, false);
    EXPECT_NEAR(pacer.seconds(load), 0.002, 1e-9);
}

}  // namespace
}  // namespace vkserve::gpu
