#pragma once

#include <cstdint>

#include "engine/gpu/pipelines.h"
#include "vk/buffer.h"
#include "vk/commands.h"

namespace vkserve::gpu {

/// A count, on the device, of the command buffers that it has run to their end. Some drivers drop one that ran too long
/// and still signal its fence, so every buffer ends by counting itself, and the host compares.
class Tally {
public:
    Tally(const vk::Device& device, Pipelines& pipelines);

    static PipelineKey pipeline_key();

    /// Must be set to zero before the first count.
    [[nodiscard]] ops::Region counter() const { return {counter_.address(), sizeof(uint32_t)}; }

    /// Counts without waiting for earlier dispatches. A barrier must lie between two counts.
    void record(vk::Commands& commands) const { record(commands, counter_.address()); }
    /// Also writes the new count to `report`.
    void record(vk::Commands& commands, uint64_t report) const;

private:
    const vk::Pipeline& pipeline_;
    vk::Buffer counter_;
};

}  // namespace vkserve::gpu
