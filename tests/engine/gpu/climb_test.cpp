#include "engine/gpu/climb.h"

#include <gtest/gtest.h>

namespace vkserve::gpu {
namespace {

using Seconds = std::vector<double>;

bool dropped(const Seconds& with, const Seconds& without, vk::DeviceKind kind = vk::DeviceKind::kDiscrete) {
    return much_slower(kind, with, without);
}

TEST(SlowRungs, AreDroppedOnlyIfSeveralTimesSlower) {
    EXPECT_TRUE(dropped(Seconds(5, 0.05), Seconds(5, 0.01)));
    EXPECT_TRUE(dropped(Seconds(5, 0.05), {1, 0.01, 0.01, 0.01, 0.01}));  // a cold first run hides nothing
    EXPECT_FALSE(dropped(Seconds(5, 0.03), Seconds(5, 0.01)));
}

TEST(SlowRungs, AreNeverFoundInNoise) {
    EXPECT_FALSE(dropped({9, 9, 0.01, 9, 9}, Seconds(5, 0.01)));              // one quick run clears it
    EXPECT_FALSE(dropped(Seconds(5, 0.05), {0.05, 0.01, 0.01, 0.05, 0.01}));  // the device is busy with something else
    EXPECT_FALSE(dropped(Seconds(5, 9e-4), Seconds(5, 1e-5)));
    EXPECT_FALSE(dropped({9}, {0.01}));
}

TEST(SlowRungs, AreKeptOnASoftwareDevice) {
    EXPECT_FALSE(dropped(Seconds(5, 9), Seconds(5, 0.01), vk::DeviceKind::kSoftware));
}

}  // namespace
}  // namespace vkserve::gpu
