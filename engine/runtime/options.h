#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/models/limits.h"
#include "engine/models/open_options.h"
#include "engine/ops/cache.h"
#include "engine/speculate/options.h"
#include "engine/thermal/limits.h"

namespace vkserve::runtime {

/// For LoadOptions::gpu_layers: as many as fit. Any lower number means all of them.
inline constexpr int32_t kAutoLayers = -1;
inline constexpr int32_t kAllLayers = -2;

/// In a list of profiles, leaves a device as it is.
inline constexpr const char* kNativeProfile = "native";

enum class SplitMode : uint8_t {
    kNone,   // the main GPU alone
    kLayer,  // each GPU has some layers, with their caches
    kRow,    // each has some rows of every matrix, and the main GPU has the rest
};

/// The flags that decide where and how a model runs. A count of 0 leaves the choice to us.
struct LoadOptions {
    std::string device;          // --device: "Vulkan0,Vulkan1"; "none" for the CPU; "reference"; empty for the GPUs
    std::string device_profile;  // --device-profile: one of gpu::profile_names(), or one for each GPU, or empty
    int32_t gpu_layers = kAutoLayers;              // -ngl: the output layer and the last N - 1 layers
    SplitMode split_mode = SplitMode::kLayer;      // -sm
    std::vector<float> tensor_split;               // -ts: each GPU's proportion; none, or all zero: by free memory
    std::optional<int32_t> main_gpu;               // -mg: a position among the GPUs
    bool streams_weights = true;                   // --op-offload: a GPU may multiply long prompts for the CPU's layers
    uint32_t least_streamed_rows = 0;              // --op-offload-min-batch
    uint32_t threads = 0;                          // -t
    uint32_t context = 0;                          // -c: positions in the whole KV cache
    uint32_t sequences = 0;                        // -np
    uint32_t batch = 0;                            // -b: a step has at most this many tokens,
    uint32_t micro_batch = 0;                      // -ub: and at most this many, unless there are more sequences
    bool flash_attention = true;                   // -fa; "auto" is on
    ops::CacheTypes cache_types;                   // -ctk, -ctv
    bool check_results = false;                    // --check-results
    bool deterministic = false;                    // --deterministic: a row's results do not depend on its step
    thermal::Limits thermal_limits;                // --gpu-duty, --max-temp, --max-power
    bool requires_gpu = false;                     // --require-gpu: running on the CPU alone is an error
    std::bitset<models::kMaxLayers> host_experts;  // --cpu-moe: the layers whose experts stay in main memory
    bool full_windows = false;                     // --swa-full: layers with a window have as many pages as the others
    uint32_t states = 0;                           // recurrent ones, for a caller that takes no snapshots
    bool offloads_projector = true;                // --mmproj-offload: a GPU encodes images, if it has room
    models::OpenOptions weights;
    speculate::Options speculation;
    bool offloads_draft = true;  // false for -ngld 0
    std::string draft_device;    // -devd: one of the GPUs, or "none"; empty: the main one
};

}  // namespace vkserve::runtime
