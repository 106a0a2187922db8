#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "engine/base/host.h"

namespace vkserve::cpu {
namespace {

/// The default number of threads, under a fake /proc and /sys.
class DefaultThreads : public testing::Test {
protected:
    void SetUp() override {
        if (cores() < 2) GTEST_SKIP() << "no limit shows on a single processor";
    }
    void TearDown() override { std::filesystem::remove_all(root_); }

    void put(const std::string& path, const std::string& text) const {
        std::filesystem::create_directories((root_ / path).parent_path());
        std::ofstream(root_ / path) << text;
    }
    [[nodiscard]] uint32_t cores() const { return usable_cores_under(root_); }

private:
    std::filesystem::path root_ =
        std::filesystem::temp_directory_path() / ("vkserve-cores-" + std::to_string(getpid()));
};

TEST_F(DefaultThreads, FollowTheTightestQuotaOfACgroupAndItsAncestors) {
    const uint32_t all = cores();
    put("proc/self/cgroup", "0::/pod/container\n");
    put("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
    EXPECT_EQ(cores(), all);
    put("sys/fs/cgroup/pod/container/cpu.max", "150000 100000\n");
    EXPECT_EQ(cores(), 2);
    put("sys/fs/cgroup/pod/cpu.max", "20000 100000\n");
    EXPECT_EQ(cores(), 1);
}

TEST_F(DefaultThreads, FollowAQuotaOfVersion1) {
    const uint32_t all = cores();
    put("proc/self/cgroup", "5:cpuset:/job\n4:cpu,cpuacct:/job\n");
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
    EXPECT_EQ(cores(), all);
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
    EXPECT_EQ(cores(), 1);
}

TEST_F(DefaultThreads, FollowTheAffinityMask) {
    std::thread([&] {
        cpu_set_t mask;
        CPU_ZERO(&mask);
        CPU_SET(sched_getcpu(), &mask);
        ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
        EXPECT_EQ(cores(), 1);
    }).join();
}

}  // namespace
}  // namespace vkserve::cpu
