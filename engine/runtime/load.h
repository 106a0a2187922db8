#pragma once

// From an opened model to a Runner: the choice of devices, the memory plan, the upload and the warm-up.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/models/model.h"
#include "engine/ops/executor.h"
#include "engine/runtime/options.h"
#include "engine/runtime/plan.h"
#include "engine/schedule/runner.h"

namespace vkserve::thermal {
class Governor;
}

namespace vkserve::runtime {

/// What can be told of a loaded model while another thread drives its runner.
struct Deployment {
    Plan plan;
    std::vector<std::shared_ptr<thermal::Governor>> governors;  // one for each card, if any limit is set
    std::map<std::string, std::string> rejections;  // why each rung failed its trial, by "Vulkan0: the matrix product"
    std::string gpu_missing;  // why the CPU has every layer though a GPU was wanted; otherwise empty
};

class ModelRunner : public Runner {
public:
    /// Where the model runs: "CPU", "Vulkan0", or "CPU+Vulkan0" for a split.
    [[nodiscard]] virtual std::string devices() const = 0;
    [[nodiscard]] virtual const Deployment& deployment() const = 0;

    /// The latest step's logits: a row for each target and draw. No step may be in flight.
    virtual std::vector<float> read_logits() = 0;

    /// As ops::Executor's, over all the devices. No step may be in flight.
    virtual void start_profile() = 0;
    virtual std::vector<ops::KernelTime> stop_profile() = 0;
};

/// Fails, as make_runner() later would, if a GPU that the options name or require is not there.
void check_gpus(const LoadOptions& options);

/// The plan that make_runner() would begin with. It opens no device and reads no weights.
Plan plan_model(const models::Model& model, const LoadOptions& options);

/// Returns a runner that is warmed up and keeps the model alive. Logs the plan, and refuses one that cannot fit.
std::unique_ptr<ModelRunner> make_runner(const std::shared_ptr<const models::Model>& model, const LoadOptions& options);

}  // namespace vkserve::runtime
