#include "engine/base/integers.h"
#include "engine/gpu/image_kernels.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {

using kernels::kBaselineThreads;

void Lowering::lower(const ops::Im2Col& op) {
    check(op);
    const auto& [images, count, channels, depth, height, width] = op.patches;
    const uint32_t values = op.patches.total() * op.patches.values();
    const Launch cut = launch<kernels::Im2Col>(
        {.halves = op.halves}, {images.address, op.out.address, {depth}, {height}, {width}, channels, values},
        {ceil_div(values, (op.halves ? 2 : 1) * kBaselineThreads), 1, 1});
    stages_.push_back({{cut}, {images}, {op.out}});
}

void Lowering::lower(const ops::Conv2d& op) {
    check(op);
    const ops::Patches& patches = op.patches;
    Launch convolve = launch<kernels::Convolve>(
        {.half_weights = op.half_weights, .bias = !op.bias.empty()},
        {.images = patches.images.address,
         .weights = op.weights.address,
         .bias = op.bias.address,
         .result = op.out.address,
         .height = {patches.height},
         .width = {patches.width},
         .channels = patches.channels,
         .filters = op.filters,
         .patches = patches.total()},
        {ceil_div(patches.total(), kBaselineThreads), ceil_div(op.filters, kernels::Convolve::kFilters), 1});
    convolve.work.multiply_adds = static_cast<double>(patches.total()) * patches.values() * op.filters;
    stages_.push_back({{convolve}, {patches.images, op.weights, op.bias}, {op.out}});
}

void Lowering::lower(const ops::Pool2d& op) {
    check(op);
    const ops::Patches& patches = op.patches;
    Launch pool = launch<kernels::Pool>({},
                                        {.images = patches.images.address,
                                         .result = op.out.address,
                                         .height = {patches.height},
                                         .width = {patches.width},
                                         .patches = patches.total(),
                                         .average = op.pooling == ops::Pooling::kAverage},
                                        {ceil_div(patches.total(), kBaselineThreads), 1, 1});
    pool.work.multiply_adds = static_cast<double>(patches.total()) * patches.values();
    stages_.push_back({{pool}, {patches.images}, {op.out}});
}

}  // namespace vkserve::gpu
