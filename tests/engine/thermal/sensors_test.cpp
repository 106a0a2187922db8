#include "engine/thermal/sensors.h"

#include <gmock/gmock.h>

#include "tests/engine/refusal.h"
#include "tests/engine/thermal/fake_sysfs.h"

namespace vkserve::thermal {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class FindingSensors : public FakeSysfs {
protected:
    [[nodiscard]] std::optional<double> celsius_of(const Card& of) const {
        return Sensors(root, of, {.celsius = 68}).read(0).celsius;
    }

    const Card card{"Vulkan1", kAddress};
    const Card apu{"Vulkan0", kAddress, true};
    const Card phone{"Vulkan0", "", true};
};

TEST_F(FindingSensors, PrefersTheGpusZonesToTheChipsAndThoseToTheProcessors) {
    add_zone(0, "battery", 90000);
    add_zone(1, "soc", 87);
    add_zone(2, "cpu-thermal", 51000);
    EXPECT_EQ(celsius_of(phone), 51);
    add_zone(3, "soc-thermal", 47500);
    EXPECT_EQ(celsius_of(phone), 47.5);
    add_zone(4, "gpuss-0", 42000);
    add_zone(5, "gpuss-1", 44000);
    add_zone(6, "gpuss-2", -273000);
    put("class/hwmon/hwmon0/name", "gpu_thermal");
    put("class/hwmon/hwmon0/temp1_input", 42000);
    EXPECT_EQ(celsius_of(phone), 44);
}

TEST_F(FindingSensors, CountsAZoneThatWakesUpWithTheGpu) {
    add_zone(0, "cpu-thermal", 51000);
    const std::string zone = add_zone(1, "gpu-thermal", -256000);
    Sensors sensors(root, phone, {.celsius = 68});
    EXPECT_EQ(sensors.read(0).celsius, 51);
    put(zone, 75000);
    EXPECT_EQ(sensors.read(1).celsius, 75);
}

TEST_F(FindingSensors, TakesZeroOrAnAbsurdPowerForAFailure) {
    put(monitor + "temp1_input", 0);
    put(monitor + "power1_input", 0);
    Sensors sensors(root, card, {.celsius = 68, .watts = 15});
    EXPECT_EQ(sensors.read(0).celsius, std::nullopt);
    EXPECT_EQ(sensors.read(1).watts, std::nullopt);
    put(monitor + "power1_input", 65'535'000'000);
    EXPECT_EQ(sensors.read(2).watts, std::nullopt);
    EXPECT_EQ(sensors.failed(), root / monitor / "power1_input");
}

TEST_F(FindingSensors, TakesACardsOwnMonitorAndNoOthers) {
    add_zone(0, "x86_pkg_temp", 90000);
    put("bus/pci/devices/0000:01:00.0/hwmon/hwmon1/temp1_input", 80000);
    put("class/hwmon/hwmon1/name", "amdgpu");
    put("class/hwmon/hwmon1/temp1_input", 80000);
    EXPECT_EQ(celsius_of(apu), 90);
    EXPECT_THAT(refusal([&] { return celsius_of(card); }),
                AllOf(HasSubstr("--max-temp needs a temperature sensor for Vulkan1"), HasSubstr(kAddress)));
    put(monitor + "temp2_input", 55000);
    put(monitor + "temp3_input", 70000);
    EXPECT_EQ(celsius_of(card), 55);
    EXPECT_EQ(celsius_of(apu), 55);
}

TEST_F(FindingSensors, RefusesALimitThatItCannotWatch) {
    put(add_zone(0, "gpu-thermal", 0), "broken");
    EXPECT_THAT(refusal([&] { return celsius_of(phone); }), HasSubstr("none can be read under " + root.string()));
    EXPECT_THAT(refusal([&] { return celsius_of({"Vulkan0"}); }), HasSubstr("no PCI address"));
    EXPECT_THAT(refusal([&] { return Sensors(root, card, {.watts = 5}); }), HasSubstr("--max-power needs a power"));
    EXPECT_EQ(refusal([&] { return Sensors(root, card, {.duty = 0.5}); }), "");
}

TEST_F(FindingSensors, ReadsPowerOrWorksItOutFromEnergy) {
    put(monitor + "energy1_input", 100'000'000);
    Sensors counter(root, card, {.watts = 5});
    EXPECT_EQ(counter.read(10).watts, std::nullopt);
    put(monitor + "energy1_input", 103'000'000);
    EXPECT_EQ(counter.read(10.5).watts, 6);
    put(monitor + "energy1_input", 1'000'000);
    EXPECT_EQ(counter.read(11).watts, std::nullopt);

    put(monitor + "power1_average", 7'500'000);
    EXPECT_EQ(Sensors(root, card, {.watts = 5}).read(0).watts, 7.5);
}

}  // namespace
}  // namespace vkserve::thermal
