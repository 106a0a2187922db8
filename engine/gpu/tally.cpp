#include "engine/gpu/tally.h"

#include "engine/gpu/kernels.h"

namespace vkserve::gpu {
namespace {

Launch count_launch(uint64_t counter, uint64_t report) {
    return launch<kernels::CountUp>({}, {counter, report}, {1, 1, 1});
}

}  // namespace

Tally::Tally(const vk::Device& device, Pipelines& pipelines)
    : pipeline_(pipelines.built(count_launch(0, 0))), counter_(device, sizeof(uint32_t), vk::MemoryUse::kDevice) {}

PipelineKey Tally::pipeline_key() { return count_launch(0, 0).pipeline; }

void Tally::record(vk::Commands& commands, uint64_t report) const {
    const Launch count = count_launch(counter_.address(), report);
    commands.dispatch(pipeline_, count.arguments(), count.grid);
}

}  // namespace vkserve::gpu
