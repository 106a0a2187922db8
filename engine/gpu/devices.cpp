#include "engine/gpu/devices.h"

#include "engine/base/error.h"

namespace vkserve::gpu {

std::vector<std::string> profile_names() { return {"baseline"}; }

Survey survey_devices(const std::string& /*profile*/) { return {.problem = "this build has no GPU executor"}; }

std::unique_ptr<ops::Executor> open_device(const std::string& name, const std::string& /*profile*/) {
    fail("cannot open {}: this build has no GPU executor", name);
}

}  // namespace vkserve::gpu
