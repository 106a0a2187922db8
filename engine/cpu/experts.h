#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <vector>

#include "engine/cpu/matmul.h"
#include "engine/cpu/thread_pool.h"
#include "engine/ops/experts.h"

namespace vkserve::cpu {

/// Runs ExpertMatmul ops. The slots are sorted by expert, so that an expert's weights are decoded once for many.
class ExpertProducts {
public:
    ExpertProducts(ThreadPool& pool, bool deterministic) : pool_(pool), deterministic_(deterministic) {}

    void compute(const ops::ExpertMatmul& op);

private:
    /// Up to kTaskRows neighbours in `slots_`, which have one expert.
    struct Team {
        uint32_t expert;
        uint32_t first;
        uint32_t count;
        ProductKernel kernel;
        uint32_t first_tile;  // in each span's row of `tiles_`
    };

    void form_teams(const ops::ExpertMatmul& op);
    void prepare_inputs(const ops::ExpertMatmul& op, const Team& team);
    /// Up to kTileOutputs outputs for tiles, and kTaskOutputs otherwise.
    void run_strip(const ops::ExpertMatmul& op, const Team& team, uint32_t first_output, uint32_t width) const;

    ThreadPool& pool_;
    bool deterministic_;
    std::vector<uint32_t> slots_;  // by expert
    std::vector<Team> teams_;
    uint32_t tile_count_ = 0;  // for one span
    // The inputs in the order of `slots_`, as each kernel takes them.
    hwy::AlignedVector<float> floats_;
    std::vector<InputSpan> spans_;
    std::vector<InputTile> tiles_;  // [spans][tile_count_]
};

}  // namespace vkserve::cpu
