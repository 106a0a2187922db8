#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "engine/gpu/launch.h"
#include "engine/gpu/pipeline_file.h"
#include "vk/pipeline.h"

namespace vkserve::gpu {

/// As coverage and the validation layer name it.
std::string kernel_name(const PipelineKey& key);

/// Tells the shaders of this build from those of another.
uint64_t shader_hash();

/// The kind of device, its driver and the shaders of this build.
std::string pipeline_identity(const vk::Instance& instance, const vk::Snapshot& device);

/// The pipelines of one device. Each is built once and then kept, with the help of what earlier runs saved.
class Pipelines {
public:
    explicit Pipelines(const vk::Device& device);

    [[nodiscard]] size_t size() const { return built_.size(); }
    /// Builds those that the stages need and that are missing, on all cores.
    void build(std::span<const Stage> stages);
    /// The launch's pipeline, which is built if it is missing.
    const vk::Pipeline& built(const Launch& launch);
    /// Builds one that is missing. Several threads may call this at once.
    void add(const PipelineKey& key);
    /// From now on, build() puts what it is asked for into `wanted`, missing or not. Null ends that.
    void watch(std::set<PipelineKey>* wanted) { wanted_ = wanted; }
    /// The pipeline must have been built.
    [[nodiscard]] const vk::Pipeline& at(const PipelineKey& key) const { return *built_.at(key); }
    /// Writes the pipeline cache, if the driver has compiled anything that the file lacks.
    void save();
    /// Takes up what another process has saved since.
    void reload() { cache_.emplace(device_, file_.load()); }

private:
    const vk::Device& device_;
    PipelineFile file_;
    std::optional<vk::PipelineCache> cache_;
    std::set<PipelineKey>* wanted_ = nullptr;
    std::mutex adding_;
    std::map<PipelineKey, std::unique_ptr<vk::Pipeline>> built_;
};

}  // namespace vkserve::gpu
