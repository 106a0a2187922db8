#include "engine/gpu/pipelines.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "engine/base/error.h"
#include "engine/base/parallel.h"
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

}  // namespace

std::string kernel_name(const PipelineKey& key) { return vk::kernel_name(module_of(key).name, key.constants); }

uint64_t shader_hash() {
    uint64_t hash = 0;
    for (const shaders::Module& module : shaders::modules()) {
        hash = XXH3_64bits_withSeed(module.spirv.data(), module.spirv.size_bytes(), hash);
    }
    return hash;
}

std::string pipeline_identity(const vk::Instance& instance, const vk::Snapshot& device) {
    return fmt::format("{}, {:x}", vk::PipelineCache::identity(instance, device), shader_hash());
}

Pipelines::Pipelines(const vk::Device& device)
    : device_(device), file_(pipeline_folder(), pipeline_identity(device.instance(), device.snapshot())) {
    reload();
}

void Pipelines::build(std::span<const Stage> stages) {
    std::set<PipelineKey> missing;
    for (const Stage& stage : stages) {
        for (const Launch& one : stage.launches) {
            if (wanted_ != nullptr) wanted_->insert(one.pipeline);
            if (!built_.contains(one.pipeline)) missing.insert(one.pipeline);
        }
    }
    if (missing.empty()) return;
    spdlog::debug("building {} kernels", missing.size());
    const std::vector<PipelineKey> keys(missing.begin(), missing.end());
    parallel_for(keys.size(), [&](size_t i) { add(keys[i]); });
}

// The layer rewrites every shader, and no other run would use what the driver made of those.
void Pipelines::save() {
    if (device_.instance().validation() != vk::Validation::kCounting) file_.save(cache_->data());
}

const vk::Pipeline& Pipelines::built(const Launch& launch) {
    if (!built_.contains(launch.pipeline)) add(launch.pipeline);
    return at(launch.pipeline);
}

void Pipelines::add(const PipelineKey& key) {
    const shaders::Module& module = module_of(key);
    auto pipeline =
        std::make_unique<vk::Pipeline>(device_, module.name, module.spirv, key.constants, key.argument_bytes, &*cache_);
    const std::scoped_lock lock(adding_);
    built_.emplace(key, std::move(pipeline));
}

}  // namespace vkserve::gpu
