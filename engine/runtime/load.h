#pragma once

// From an opened model to a Runner: the choice of devices, the memory plan, the upload and the warm-up.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/models/model.h"
#include "engine/ops/executor.h"
#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// The flags that decide where and how a model runs. A count of 0 leaves the choice to us.
struct LoadOptions {
    std::string device;           // --device: "Vulkan0"; "none" for the CPU; "reference"; empty for the best GPU
    std::string device_profile;   // --device-profile: one of gpu::profile_names(), or empty
    int32_t gpu_layers = -1;      // -ngl: the output layer and the last N - 1 layers; negative: everything
    uint32_t threads = 0;         // -t
    uint32_t context = 0;         // -c: positions in the whole KV cache
    uint32_t sequences = 0;       // -np
    uint32_t batch = 0;           // -b: a step has at most this many tokens,
    uint32_t micro_batch = 0;     // -ub: and at most this many, unless there are more sequences
    bool flash_attention = true;  // -fa; "auto" is on
    ops::CacheTypes cache_types;  // -ctk, -ctv
    bool check_results = false;   // --check-results
    bool deterministic = false;   // --deterministic: a row's results do not depend on the step that it is in
};

class ModelRunner : public Runner {
public:
    /// Where the model runs: "CPU", "Vulkan0", or "CPU+Vulkan0" for a split.
    [[nodiscard]] virtual std::string devices() const = 0;

    /// The latest step's logits: a row for each entry that collect() gave. No step may be in flight.
    virtual std::vector<float> read_logits() = 0;

    /// As ops::Executor's, over all the devices. No step may be in flight.
    virtual void start_profile() = 0;
    virtual std::vector<ops::KernelTime> stop_profile() = 0;
};

/// Returns a runner that is warmed up and keeps the model alive. Logs the plan, and refuses one that cannot fit.
std::unique_ptr<ModelRunner> make_runner(const std::shared_ptr<const models::Model>& model, const LoadOptions& options);

}  // namespace vkserve::runtime
