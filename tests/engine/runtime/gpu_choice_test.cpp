#include "engine/runtime/gpu_choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/base/error.h"
#include "engine/gpu/listing.h"

namespace vkserve::runtime {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

gpu::Survey first_devices(size_t count) {
    gpu::Survey survey{.devices = {{.name = "Vulkan0", .software = true},
                                   {.name = "Vulkan1", .discrete = true, .refusal = "no buffer device address"},
                                   {.name = "Vulkan2"},
                                   {.name = "Vulkan3", .discrete = true},
                                   {.name = "Vulkan4", .discrete = true},
                                   {.name = "Vulkan5", .discrete = true, .card = "Vulkan3"}},
                       .problem = "no driver"};
    survey.devices.resize(count);
    return survey;
}

GpuChoice among_two(const LoadOptions& options) { return choose_gpus(first_devices(5), options); }

std::vector<std::string> names_in(const GpuChoice& choice) {
    std::vector<std::string> names(choice.gpus.size());
    std::ranges::transform(choice.gpus, names.begin(), [](const ChosenGpu& gpu) { return gpu.device.name; });
    return names;
}

TEST(GpuChoice, AHiddenGpuIsWorthAWarningOnlyIfItCouldBeTheBetterOne) {
    const auto warnings = [](size_t devices, const LoadOptions& options) {
        gpu::Survey survey = first_devices(devices);
        survey.obstacles = {{"no permission", "ask"}};
        return choose_gpus(survey, options).warnings;
    };
    EXPECT_THAT(warnings(3, {}), ElementsAre("a GPU is left out, as no permission. Remedy: ask"));
    EXPECT_THAT(warnings(3, {.device = "Vulkan2"}), IsEmpty());
    EXPECT_THAT(warnings(4, {}), IsEmpty());
}

TEST(ChooseGpu, PrefersDiscreteHardwareAndNeverTakesSoftware) {
    EXPECT_EQ(choose_gpu(first_devices(4), "")->name, "Vulkan3");
    EXPECT_EQ(choose_gpu(first_devices(3), "")->name, "Vulkan2");
    EXPECT_EQ(choose_gpu(first_devices(2), ""), nullptr);
    EXPECT_THAT(explain_no_gpu(first_devices(2)), AllOf(HasSubstr("--device Vulkan0"), HasSubstr("device address")));
    EXPECT_EQ(explain_no_gpu(first_devices(0)), "no driver");
}

TEST(ChooseGpu, TakesAnyUsableDeviceByName) {
    EXPECT_EQ(choose_gpu(first_devices(4), "Vulkan0")->name, "Vulkan0");
    EXPECT_THAT([] { choose_gpu(first_devices(4), "Vulkan1"); }, ThrowsMessage<Error>(HasSubstr("device address")));
    EXPECT_THAT([] { choose_gpu(first_devices(2), "CUDA0"); }, ThrowsMessage<Error>(HasSubstr("Vulkan1, none")));
    EXPECT_THAT([] { choose_gpu(first_devices(0), "Vulkan0"); }, ThrowsMessage<Error>(HasSubstr("no driver")));
}

TEST(ChooseGpus, TakesEachDiscreteCardOnceUnlessTheUserListsThem) {
    gpu::Survey survey = first_devices(6);
    EXPECT_THAT(names_in(choose_gpus(survey, {})), ElementsAre("Vulkan3", "Vulkan4"));
    EXPECT_THAT(choose_gpus(survey, {}).warnings, ElementsAre(HasSubstr("same card as Vulkan3")));
    EXPECT_THAT(names_in(choose_gpus(survey, {.device = "Vulkan5, vulkan0,Vulkan5"})),
                ElementsAre("Vulkan5", "Vulkan0", "Vulkan5"));
    survey.listed_by_user = true;
    EXPECT_THAT(names_in(choose_gpus(survey, {})), ElementsAre("Vulkan3", "Vulkan4", "Vulkan5"));
    survey.devices.resize(2);
    EXPECT_THAT(names_in(choose_gpus(survey, {})), ElementsAre("Vulkan0"));
    EXPECT_THAT(choose_gpus(survey, {}).warnings, ElementsAre(HasSubstr("software driver")));
}

TEST(ChooseGpus, TheMainGpuCountsAmongTheChosenOnes) {
    EXPECT_THAT(names_in(among_two({.split_mode = SplitMode::kNone})), ElementsAre("Vulkan3"));
    EXPECT_THAT(names_in(among_two({.split_mode = SplitMode::kNone, .main_gpu = 1})), ElementsAre("Vulkan4"));
    EXPECT_THAT(names_in(among_two({.split_mode = SplitMode::kNone, .main_gpu = -1})), IsEmpty());
    EXPECT_THAT(among_two({.split_mode = SplitMode::kRow, .main_gpu = 1}).gpus,
                ElementsAre(Field(&ChosenGpu::is_main, false), Field(&ChosenGpu::is_main, true)));
    for (const SplitMode mode : {SplitMode::kNone, SplitMode::kRow}) {
        EXPECT_THAT(
            ([=] { among_two({.split_mode = mode, .main_gpu = 2}); }),
            ThrowsMessage<Error>(HasSubstr("--main-gpu is 2, but counts from 0 among 2 GPUs (Vulkan3, Vulkan4)")));
    }
}

TEST(ChooseGpus, OnlyWarnsOfWhatHasNoEffect) {
    EXPECT_THAT(among_two({.tensor_split = {3, 1}}).warnings, IsEmpty());
    EXPECT_THAT(among_two({.main_gpu = 7}).warnings, ElementsAre(HasSubstr("--main-gpu has no effect")));
    EXPECT_THAT(among_two({.gpu_layers = 0, .split_mode = SplitMode::kRow, .main_gpu = 7}).warnings,
                ElementsAre(HasSubstr("without a GPU")));
    EXPECT_THAT(among_two({.split_mode = SplitMode::kNone, .tensor_split = {1, 1}}).warnings,
                ElementsAre(HasSubstr("--tensor-split has no effect")));
    const GpuChoice surplus = among_two({.tensor_split = {3, 1, 2}});
    EXPECT_THAT(surplus.warnings, ElementsAre(HasSubstr("3 entries for 2 GPUs")));
    EXPECT_THAT(surplus.gpus, ElementsAre(Field(&ChosenGpu::proportion, 3), Field(&ChosenGpu::proportion, 1)));
}

TEST(ChooseGpus, TakesOneProfileForAllOrOneForEach) {
    const auto profile = [](const char* name) { return Field(&ChosenGpu::profile, name); };
    EXPECT_THAT(among_two({.device_profile = "pi5"}).gpus, ElementsAre(profile("pi5"), profile("pi5")));
    EXPECT_THAT(among_two({.device_profile = "native,mali"}).gpus, ElementsAre(profile(""), profile("mali")));
    EXPECT_THAT([] { among_two({.device_profile = "pi5,pi5,pi5"}); }, ThrowsMessage<Error>(HasSubstr("3 profiles")));
}

vk::Snapshot seen(const char* driver, const char* pci_address, uint8_t uuid, bool second_choice = false) {
    return {.driver = driver,
            .pci_address = pci_address,
            .uuid = {uuid},
            .second_choice = second_choice,
            .kind = vk::DeviceKind::kDiscrete};
}

std::vector<std::string> cards_of(std::vector<vk::Snapshot> found, std::optional<std::string_view> visible = {}) {
    for (uint32_t i = 0; i < found.size(); ++i) found[i].index = i;
    std::vector<std::string> cards;
    for (const gpu::Listed& entry : gpu::list_devices(found, visible)) {
        cards.push_back(entry.card + " " + entry.snapshot.driver);
    }
    return cards;
}

TEST(ListDevices, KnowsOneCardThroughTwoDriversAndPrefersTheUsualOne) {
    EXPECT_THAT(cards_of({seen("amdvlk", "0000:03:00.0", 1, true), seen("radv", "0000:03:00.0", 2)}),
                ElementsAre("Vulkan1 amdvlk", "Vulkan1 radv"));
    EXPECT_THAT(cards_of({seen("nvidia", "0000:01:00.0", 1), seen("dozen", "", 1, true)}),
                ElementsAre("Vulkan0 nvidia", "Vulkan0 dozen"));
}

TEST(ListDevices, KeepsCardsApartThatOnlyShareAUuid) {
    EXPECT_THAT(cards_of({seen("a", "0000:03:00.0", 1), seen("b", "0000:04:00.0", 1)}),
                ElementsAre("Vulkan0 a", "Vulkan1 b"));
    EXPECT_THAT(cards_of({seen("a", "", 1), seen("a", "", 1)}), ElementsAre("Vulkan0 a", "Vulkan1 a"));
    EXPECT_THAT(cards_of({seen("a", "", 0), seen("b", "", 0)}), ElementsAre("Vulkan0 a", "Vulkan1 b"));
}

TEST(ListDevices, NumbersTheVisibleOnesAnew) {
    const std::vector found{seen("a", "", 1), seen("b", "", 2), seen("c", "", 3)};
    EXPECT_THAT(cards_of(found, "2, 0"), ElementsAre("Vulkan0 c", "Vulkan1 a"));
    EXPECT_THAT(cards_of(found, "1 1"), ElementsAre("Vulkan0 b", "Vulkan0 b"));
    EXPECT_THAT(cards_of(found, ""), IsEmpty());
    for (const char* bad : {"3", "-1", "0,x", "1.5"}) {
        EXPECT_THAT([&] { cards_of(found, bad); }, ThrowsMessage<Error>(HasSubstr("numbers from 0 to 2"))) << bad;
    }
}

}  // namespace
}  // namespace vkserve::runtime
