#include "engine/gpu/pipelines.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "engine/base/error.h"
#include "engine/gpu/parallel.h"
#include "shaders/modules.h"

namespace vkserve::gpu {
namespace {

const shaders::Module& module_of(const PipelineKey& key) {
    std::string name(key.shader);
    if (!key.format.empty()) name += '.';
    for (const char letter : key.format) name += static_cast<char>(std::tolower(letter));
    const auto found = std::ranges::find(shaders::modules(), name, &shaders::Module::name);
    if (found == shaders::modules().end()) fail("there is no shader {}", name);
    return *found;
}

/// The device, the driver and the shaders of this build.
std::string identity_of(const vk::Device& device) {
    return fmt::format("{}, {:x}", vk::PipelineCache::identity(device), shader_hash());
}

}  // namespace

uint64_t shader_hash() {
    uint64_t hash = 0;
    for (const shaders::Module& module : shaders::modules()) {
        hash = XXH3_64bits_withSeed(module.spirv.data(), module.spirv.size_bytes(), hash);
    }
    return hash;
}

Pipelines::Pipelines(const vk::Device& device)
    : device_(device), file_(pipeline_folder(), identity_of(device)), cache_(device, file_.load()) {}

void Pipelines::build(std::span<const Stage> stages) {
    std::set<PipelineKey> missing;
    for (const Stage& stage : stages) {
        for (const Launch& one : stage.launches) {
            if (!built_.contains(one.pipeline)) missing.insert(one.pipeline);
        }
    }
    if (missing.empty()) return;
    spdlog::debug("building {} kernels", missing.size());

    const std::vector<PipelineKey> keys(missing.begin(), missing.end());
    std::vector<std::unique_ptr<vk::Pipeline>> pipelines(keys.size());
    parallel_for(keys.size(), [&](size_t i) {
        const shaders::Module& module = module_of(keys[i]);
        pipelines[i] = std::make_unique<vk::Pipeline>(device_, module.name, module.spirv, keys[i].constants,
                                                      keys[i].argument_bytes, &cache_);
    });
    for (size_t i = 0; i < keys.size(); ++i) built_.emplace(keys[i], std::move(pipelines[i]));
}

}  // namespace vkserve::gpu
