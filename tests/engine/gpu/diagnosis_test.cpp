#include "engine/gpu/diagnosis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>

namespace vkserve::gpu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

auto says(const std::string& cause, const std::string& remedy) {
    return testing::FieldsAre(HasSubstr(cause), HasSubstr(remedy), testing::_);
}

/// Our image, on a host with a card of this vendor.
Setup container_on(uint32_t vendor, std::vector<DeviceNode> nodes) {
    return {.cards = {vendor},
            .nodes = std::move(nodes),
            .user = 10001,
            .groups = {10001},
            .manifests = {"/usr/share/vulkan/icd.d/intel_icd.json", "/usr/share/vulkan/icd.d/radeon_icd.json",
                          "/usr/share/vulkan/icd.d/nouveau_icd.json"},
            .nvidia_capabilities = "compute,utility,graphics"};
}

DeviceNode render_node(uint32_t vendor, int open_error = 0, mode_t mode = 0660) {
    return {.path = "/dev/dri/renderD128", .vendor = vendor, .open_error = open_error, .group = 993, .mode = mode};
}

Setup nvidia_container() { return container_on(vendors::kNvidia, {{"/dev/nvidiactl", vendors::kNvidia}}); }

TEST(Diagnosis, ACardThatWasNotPassedIn) {
    EXPECT_THAT(diagnose(container_on(vendors::kNvidia, {}), {}), ElementsAre(says("NVIDIA GPU", "--gpus all")));
    EXPECT_THAT(diagnose(container_on(vendors::kAmd, {}), {}), ElementsAre(says("AMD GPU", "--device /dev/dri")));
}

TEST(Diagnosis, AServersConsoleIsNoGpu) {
    constexpr uint32_t kAspeed = 0x1a03;
    EXPECT_THAT(diagnose(container_on(kAspeed, {}), {}), ElementsAre(says("shows no GPU", "--device none")));
}

TEST(Diagnosis, WindowsHasNoDriverToPassIn) {
    EXPECT_THAT(diagnose({.is_on_windows = true}, {}), ElementsAre(says("WSL", "Linux host")));
}

TEST(Diagnosis, EachReasonForAClosedNodeHasItsRemedy) {
    const auto closed = [](int error, mode_t mode) {
        return container_on(vendors::kAmd, {render_node(vendors::kAmd, error, mode)});
    };
    EXPECT_THAT(
        diagnose(closed(EACCES, 0660), {}),
        ElementsAre(says("group 993 and mode 0660, and this is user 10001 in groups 10001", "--group-add 993")));
    EXPECT_THAT(diagnose(closed(EACCES, 0600), {}), ElementsAre(says("mode 0600", "chmod g+rw")));
    EXPECT_THAT(diagnose(closed(EPERM, 0660), {}), ElementsAre(says("not permitted", "not as a volume")));
    EXPECT_THAT(diagnose(closed(ENODEV, 0660), {}), ElementsAre(says("No such device", "dmesg")));
    gpu::Setup member = closed(EACCES, 0660);
    member.groups.insert(993);
    EXPECT_THAT(diagnose(member, {}), ElementsAre(says("no permission", "SELinux")));
}

TEST(Diagnosis, AnOpenNodeWithoutItsDriver) {
    gpu::Setup setup = container_on(vendors::kIntel, {render_node(vendors::kIntel)});
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("no installed Vulkan driver takes", "newer Mesa")));
    setup.manifests = {"/home/intel/lvp_icd.json"};
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("manifest is installed for /dev/dri", "mesa-vulkan-drivers")));
    setup.manifest_variable = "VK_DRIVER_FILES";
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("VK_DRIVER_FILES names no", "unset VK_DRIVER_FILES")));
}

TEST(Diagnosis, NvidiasDriverIsFollowedPieceByPiece) {
    gpu::Setup setup = nvidia_container();
    setup.nvidia_capabilities = "compute,utility";
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("'compute,utility', without", "=compute,utility,graphics")));
    setup.nvidia_capabilities = "all";
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("no Vulkan driver manifest", "--runtime nvidia")));
    setup.stray_nvidia_manifest = "/usr/local/nvidia/nvidia_icd.json";
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("at /usr/local/nvidia", "VK_DRIVER_FILES")));
    setup.manifests.emplace_back("/etc/vulkan/icd.d/nvidia_icd.json");
    EXPECT_THAT(diagnose(setup, {}), ElementsAre(says("is installed, but shows no GPU", "libegl1")));
    EXPECT_THAT(diagnose(setup, {vendors::kNvidia}), IsEmpty());
}

TEST(Diagnosis, AWorkingGpuDoesNotHideABrokenOne) {
    gpu::Setup setup = nvidia_container();
    setup.nodes.push_back(render_node(vendors::kIntel));
    EXPECT_THAT(diagnose(setup, {vendors::kIntel}), ElementsAre(says("for the NVIDIA GPU", "graphics")));
}

TEST(Diagnosis, WhatIsLeftOutOnPurposeIsNoObstacle) {
    gpu::Setup setup = nvidia_container();
    setup.cards.insert(vendors::kIntel);
    setup.nodes.push_back(render_node(0));
    EXPECT_THAT(diagnose(setup, {vendors::kNvidia}), IsEmpty());
}

}  // namespace
}  // namespace vkserve::gpu
