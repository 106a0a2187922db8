#include "engine/gpu/program.h"

#include <utility>

#include "engine/gpu/hazards.h"

namespace vkserve::gpu {

Program::Program(const vk::Device& device, const Pipelines& pipelines, const Tally& tally, std::vector<Stage> stages,
                 bool timed)
    : pipelines_(pipelines), tally_(tally), whole_(device) {
    HazardTracker hazards;
    bool barrier = false;
    for (Stage& stage : stages) {
        barrier = hazards.needs_barrier(stage) || barrier;
        for (Launch& one : stage.launches) {
            load_.add(one);
            launches_.push_back(std::move(one));
            after_barrier_.push_back(std::exchange(barrier, false));
        }
    }
    if (timed) timestamps_.emplace(device, static_cast<uint32_t>(launches_.size()) + 1);
    record(whole_, {}, end());
}

void Program::record(vk::Commands& commands, Cursor from, Cursor to) const {
    commands.begin();
    commands.barrier();
    if (timestamps_ && from == Cursor{}) {
        commands.reset(*timestamps_);
        commands.stamp(*timestamps_, 0);
    }
    for (Cursor at = from; at < to; at = {at.launch + 1, 0}) {
        const Launch& one = launches_[at.launch];
        const bool finishes = at.launch < to.launch;
        const uint64_t last = finishes ? vk::workgroups_in(one.grid) : to.workgroup;
        if (after_barrier_[at.launch] && at != from) commands.barrier();
        commands.dispatch(pipelines_.at(one.pipeline), one.arguments(), one.grid, {at.workgroup, last - at.workgroup});
        if (timestamps_ && finishes) {
            commands.barrier();
            commands.stamp(*timestamps_, static_cast<uint32_t>(at.launch) + 1);
        }
    }
    commands.barrier();
    tally_.record(commands);
    commands.end();
}

}  // namespace vkserve::gpu
