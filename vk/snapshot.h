#pragma once

// Facts about a device, as plain data. Choices of kernels and memory are pure functions of these, so they can be
// tested on invented devices.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace vkserve::vk {

enum class DeviceKind : uint8_t { kDiscrete, kIntegrated, kSoftware, kOther };

/// A cooperative product [m][k] x [k][n] of halves, in one subgroup.
struct MatrixShape {
    uint32_t m = 0;
    uint32_t n = 0;
    uint32_t k = 0;

    bool operator==(const MatrixShape&) const = default;
};

/// Optional features. A device is opened with exactly those that its snapshot lists.
struct Features {
    bool buffer_addresses = false;
    uint32_t subgroup_size = 0;       // lanes in guaranteed-full subgroups with shuffles and votes; 0: there are none
    bool pins_subgroup_size = false;  // pipelines must ask for that size, since the device has several
    bool integer_dot = false;         // accelerated dot products of packed signed bytes
    std::vector<MatrixShape> matrix_shapes;    // with sums in fp32; not empty: half arithmetic is there too
    std::vector<MatrixShape> half_sum_shapes;  // those that can have their sums in fp16
};

struct Limits {
    uint32_t threads = 0;       // in a workgroup
    uint32_t shared_bytes = 0;  // in a workgroup
    std::array<uint32_t, 3> groups{};
    uint64_t allocation_bytes = 0;
};

struct Heap {
    uint64_t bytes = 0;
    uint64_t free_bytes = 0;  // when the snapshot was taken; the whole heap if the driver does not say
};

struct MemoryType {
    uint32_t heap = 0;
    bool device_local = false;
    bool mappable = false;  // host-visible and coherent
    bool host_cached = false;
    bool special = false;  // protected, lazily allocated or vendor-specific: never used
};

struct Snapshot {
    uint32_t index = 0;  // among the instance's devices
    std::string product;
    std::string driver;
    uint32_t vendor = 0;             // the PCI vendor id, where there is one
    std::string pci_address;         // "0000:03:00.0"; empty if the driver does not say
    std::array<uint8_t, 16> uuid{};  // of the hardware, whatever the driver; zeros if that does not say
    bool second_choice = false;      // the driver is one that is slower, or less tested, than a card's usual one
    uint32_t api_minor = 0;          // Vulkan 1.x
    DeviceKind kind = DeviceKind::kOther;
    uint32_t cores = 1;         // shader cores, never 0: NVIDIA's SMs, AMD's compute units, Arm's cores
    bool cores_guessed = true;  // from `kind`, since the driver does not say
    Features features;
    Limits limits;
    std::vector<Heap> heaps;
    std::vector<MemoryType> memory_types;
    double timestamp_seconds = 0;  // one tick; 0: the device has no timestamps
};

}  // namespace vkserve::vk
