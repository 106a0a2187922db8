#include "engine/gpu/pacing.h"

#include <algorithm>
#include <cmath>

namespace vkserve::gpu {
namespace {

constexpr double kFirstCost = 1e-9;
// A delay that has nothing to do with the work would otherwise shrink segments without end.
constexpr double kHighestCost = 5e-8;
constexpr double kWorkOfALightGroup = 4096;

Load::Entry entry_of(const Launch& launch) {
    if (launch.work.multiply_adds > 0) return {launch.pipeline.shader, launch.work};
    return {"light", {kWorkOfALightGroup * static_cast<double>(vk::workgroups_in(launch.grid))}};
}

double multiply_adds(const Work& work, ops::Depths depths = {}) {
    if (work.positions == 0) return work.multiply_adds;
    return work.multiply_adds * std::min(work.positions, work.single_rows ? depths.single : depths.longer);
}

}  // namespace

void Load::add(Entry entry) {
    const auto same = std::ranges::find_if(entries_, [&](const Entry& other) {
        return other.kind == entry.kind && other.work.positions == entry.work.positions &&
               other.work.single_rows == entry.work.single_rows;
    });
    if (same == entries_.end()) {
        entries_.push_back(entry);
    } else {
        same->work.multiply_adds += entry.work.multiply_adds;
    }
}

void Load::add(const Launch& launch, double share) {
    Entry entry = entry_of(launch);
    entry.work.multiply_adds *= share;
    add(entry);
}

void Load::add(const Load& other, ops::Depths depths) {
    for (const Entry& entry : other.entries_) add(Entry{entry.kind, {multiply_adds(entry.work, depths)}});
}

double Pacer::cost(std::string_view kind) const {
    const auto known = costs_.find(kind);
    return known == costs_.end() ? kFirstCost : known->second;
}

double Pacer::seconds(const Load& load) const {
    double total = 0;
    for (const auto& [kind, work] : load.entries()) total += cost(kind) * multiply_adds(work);
    return total;
}

Segment Pacer::cut(std::span<const Launch> launches, Cursor from, ops::Depths depths) const {
    const auto seconds_at = [&](const Launch& launch, ops::Depths at) {
        const auto [kind, work] = entry_of(launch);
        return cost(kind) * multiply_adds(work, at);
    };
    const Launch& first = launches[from.launch];
    const uint64_t groups = vk::workgroups_in(first.grid);
    Cursor end = from;
    Load load;
    if (from.workgroup > 0 || (seconds_at(first, depths) > aim_ && groups > fewest_)) {
        // The deepest rows may all fall in one slice, so each is sized as if it had only those.
        const double fitting = static_cast<double>(groups) * std::min(aim_ / seconds_at(first, {}), 1.0);
        const uint64_t count = std::min(std::max(static_cast<uint64_t>(fitting), fewest_), groups - from.workgroup);
        load.add(first, static_cast<double>(count) / static_cast<double>(groups));
        end.workgroup += count;
        if (end.workgroup == groups) end = {from.launch + 1, 0};
    } else {
        for (double total = 0; end.launch < launches.size(); ++end.launch) {
            total += seconds_at(launches[end.launch], depths);
            if (total > aim_ && end != from) break;
            load.add(launches[end.launch]);
        }
    }
    Segment segment{.end = end};
    segment.load.add(load, depths);
    return segment;
}

void Pacer::learn(const Load& load, Timing timing, bool mid_launch) {
    // A short submission is mostly overhead, and so proves no kernel slow.
    const double predicted = seconds(load);
    if (predicted > 0 && timing.least_seconds > std::max(predicted, aim_ / 4)) {
        for (const Load::Entry& entry : load.entries()) {
            const double raised = cost(entry.kind) * timing.least_seconds / predicted;
            costs_[entry.kind] = std::min(raised, kHighestCost);
        }
    }

    // One slice may hold only the shallow rows, so it takes the whole launch to prove a kernel fast.
    unsettled_.add(load);
    unsettled_seconds_ += timing.most_seconds;
    if (mid_launch) return;
    for (const auto& [kind, work] : unsettled_.entries()) {
        if (unsettled_seconds_ < cost(kind) * work.multiply_adds)
            costs_[kind] = unsettled_seconds_ / work.multiply_adds;
    }
    unsettled_ = {};
    unsettled_seconds_ = 0;
}

}  // namespace vkserve::gpu
