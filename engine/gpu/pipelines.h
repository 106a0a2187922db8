#pragma once

#include <map>
#include <memory>
#include <span>

#include "engine/gpu/launch.h"
#include "engine/gpu/pipeline_file.h"
#include "vk/pipeline.h"

namespace vkserve::gpu {

/// Tells the shaders of this build from those of another.
uint64_t shader_hash();

/// The pipelines of one device. Each is built once and then kept, with the help of what earlier runs saved.
class Pipelines {
public:
    explicit Pipelines(const vk::Device& device);

    [[nodiscard]] size_t size() const { return built_.size(); }
    /// Builds those that the stages need and that are missing, on all cores.
    void build(std::span<const Stage> stages);
    /// The pipeline must have been built.
    [[nodiscard]] const vk::Pipeline& at(const PipelineKey& key) const { return *built_.at(key); }
    /// Writes the pipeline cache, if the driver has compiled anything that the file lacks.
    void save() { file_.save(cache_.data()); }

private:
    const vk::Device& device_;
    PipelineFile file_;
    vk::PipelineCache cache_;
    std::map<PipelineKey, std::unique_ptr<vk::Pipeline>> built_;
};

}  // namespace vkserve::gpu
