#include "engine/gpu/hazards.h"

#include <algorithm>

namespace vkserve::gpu {

bool overlap(const std::vector<ops::Region>& some, const std::vector<ops::Region>& others) {
    return std::ranges::any_of(some, [&](ops::Region a) {
        return std::ranges::any_of(others, [&](ops::Region b) {
            return std::max(a.address, b.address) < std::min(a.address + a.bytes, b.address + b.bytes);
        });
    });
}

bool HazardTracker::needs_barrier(const Stage& stage) {
    const bool hazard =
        overlap(stage.reads, writes_) || overlap(stage.writes, writes_) || overlap(stage.writes, reads_);
    if (hazard) {
        reads_.clear();
        writes_.clear();
    }
    reads_.insert(reads_.end(), stage.reads.begin(), stage.reads.end());
    writes_.insert(writes_.end(), stage.writes.begin(), stage.writes.end());
    return hazard;
}

}  // namespace vkserve::gpu
