#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <string>

namespace vkserve::thermal {

/// A folder in place of /sys.
class FakeSysfs : public testing::Test {
protected:
    void TearDown() override { std::filesystem::remove_all(root); }

    /// Overwrites in place, since truncating a file thousands of times is slow.
    template <typename T>
    void put(const std::string& name, const T& value) const {
        const std::filesystem::path path = root / name;
        if (!std::filesystem::exists(path)) std::filesystem::create_directories(path.parent_path());
        const std::string text = fmt::format("{:<24}\n", value);
        const int file = open(path.c_str(), O_WRONLY | O_CREAT, 0600);
        EXPECT_EQ(write(file, text.data(), text.size()), std::ssize(text));
        close(file);
    }

    /// Returns the name of its temperature's file.
    std::string add_zone(int number, const char* type, int millidegrees) {
        const std::string zone = fmt::format("class/thermal/thermal_zone{}/", number);
        put(zone + "type", type);
        put(zone + "temp", millidegrees);
        return zone + "temp";
    }

    static constexpr const char* kAddress = "0000:03:00.0";
    const std::string monitor = fmt::format("bus/pci/devices/{}/hwmon/hwmon4/", kAddress);
    const std::filesystem::path root = testing::TempDir() + "vkserve-sysfs-" + std::to_string(getpid());
};

}  // namespace vkserve::thermal
