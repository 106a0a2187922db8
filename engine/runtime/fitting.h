#pragma once

// The search for a plan that fits: how many layers go to the GPUs, and to which.

#include <cstdint>
#include <vector>

#include "engine/models/model.h"
#include "engine/runtime/gpu_choice.h"
#include "engine/runtime/options.h"
#include "engine/runtime/plan.h"

namespace vkserve::runtime {

struct Machine {
    uint64_t free_host_bytes = 0;
    std::vector<ChosenGpu> gpus;
    std::string why_no_gpu;  // if one was wanted and there is none

    /// Whether -ts, and not free memory, decides the shares.
    [[nodiscard]] bool has_proportions() const;
};

/// Without -c, whatever else a plan may choose gives way before the context falls under this.
inline constexpr uint32_t kUsefulContext = 4096;

/// In a shorter step, sending weights to a discrete GPU takes longer than multiplying them on most processors.
inline constexpr uint32_t kLeastStreamedRows = 128;

/// Fails if no plan fits, with the sizes and with flags under which one would.
Plan fit_model(const models::Model& model, const Machine& machine, const LoadOptions& options);

}  // namespace vkserve::runtime
