#pragma once

// The way into the GPU executor: which devices there are, and opening one.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/gpu/diagnosis.h"
#include "engine/ops/executor.h"

namespace vkserve::gpu {

/// One rung of the kernel ladder on one device.
struct RungReport {
    std::string name;
    std::string missing;  // why the device does not get it; empty if it does
};

struct DeviceReport {
    std::string name;         // "Vulkan0"
    std::string description;  // the product, the driver and the Vulkan version
    bool software = false;    // runs on the CPU, so it is used only when named
    bool discrete = false;
    bool carved_out = false;  // integrated, but its memory is not the host's to use
    std::string card;         // its own name, or that of the preferred entry for the same hardware
    std::string pci_address;
    uint64_t memory_bytes = 0;
    uint64_t free_bytes = 0;  // this and the next as an executor would give them, were it opened now
    uint64_t largest_region = UINT64_MAX;
    uint32_t cores = 0;  // shader cores
    bool cores_guessed = false;
    std::string refusal;  // why it cannot be used at all; empty if it can
    std::vector<RungReport> rungs;

    [[nodiscard]] bool is_duplicate() const { return !card.empty() && card != name; }
};

struct Survey {
    std::vector<DeviceReport> devices;
    std::string problem;              // why there are none
    bool listed_by_user = false;      // with GGML_VK_VISIBLE_DEVICES
    std::vector<Obstacle> obstacles;  // between Vulkan and the GPUs that it does not show
    std::string loader_complaints;    // with obstacles: the errors that the loader reports, if any
};

/// The names that `profile` may take below. A profile lowers a device to the features and limits of a weaker one.
std::vector<std::string> profile_names();

/// Lists the Vulkan devices. A missing driver is no exception. An empty `profile` leaves them as they are.
Survey survey_devices(const std::string& profile);

/// The rungs of the kernel ladder whose shaders are in this program, fastest first.
std::vector<std::string> built_rungs();

/// The device fails on kernels that have no rung below them.
class UnfitDevice : public Error {
public:
    UnfitDevice(std::string device, const std::string& message) : Error(message), device_(std::move(device)) {}

    [[nodiscard]] const std::string& device() const { return device_; }

private:
    std::string device_;
};

/// Gives the device each rung whose sample kernels pass their trials, and logs the others. May throw UnfitDevice.
/// If `deterministic`, the bits of a row's results do not depend on the other rows of its op.
std::unique_ptr<ops::Executor> open_device(const std::string& name, const std::string& profile,
                                           bool deterministic = false);

/// The same for the very pipelines that Executor::prepare() would build: a rung with one that fails is dropped.
/// `opened` is what open_device() gave for this profile.
void prove_kernels(ops::Executor& opened, const std::string& profile, const std::vector<ops::Op>& largest);

}  // namespace vkserve::gpu
