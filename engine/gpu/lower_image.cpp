#include "engine/base/integers.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {
namespace {

using kernels::Address;
using kernels::Flag;
using kernels::kBaselineThreads;

// The kernels' interfaces, as in kernels.h.

struct Slide {
    ops::Slide slide;
    uint32_t outputs = slide.outputs();
};

struct Im2ColKernel {
    static constexpr std::string_view kShader = "image/im2col";
    struct Constants {
        kernels::Workgroup workgroup;
        Flag halves;
    };
    struct Args {
        Address images, result;
        Slide depth, height, width;
        uint32_t channels, count;
    };
};

struct ConvolveKernel {
    static constexpr std::string_view kShader = "image/convolve";
    static constexpr uint32_t kFilters = 16;  // in one workgroup
    struct Constants {
        kernels::Workgroup workgroup;
        Flag half_weights, bias;
    };
    struct Args {
        Address images, weights, bias, result;
        Slide height, width;
        uint32_t channels, filters, patches;
    };
};

struct PoolKernel {
    static constexpr std::string_view kShader = "image/pool";
    using Constants = kernels::Workgroup;
    struct Args {
        Address images, result;
        Slide height, width;
        uint32_t patches;
        Flag average;
    };
};

}  // namespace

void Lowering::lower(const ops::Im2Col& op) {
    check(op);
    const auto& [images, count, channels, depth, height, width] = op.patches;
    const uint32_t values = op.patches.total() * op.patches.values();
    const Launch cut = launch<Im2ColKernel>(
        {.halves = op.halves}, {images.address, op.out.address, {depth}, {height}, {width}, channels, values},
        {ceil_div(values, (op.halves ? 2 : 1) * kBaselineThreads), 1, 1});
    stages_.push_back({{cut}, {images}, {op.out}});
}

void Lowering::lower(const ops::Conv2d& op) {
    check(op);
    const ops::Patches& patches = op.patches;
    Launch convolve = launch<ConvolveKernel>(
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
        {ceil_div(patches.total(), kBaselineThreads), ceil_div(op.filters, ConvolveKernel::kFilters), 1});
    convolve.work.multiply_adds = static_cast<double>(patches.total()) * patches.values() * op.filters;
    stages_.push_back({{convolve}, {patches.images, op.weights, op.bias}, {op.out}});
}

void Lowering::lower(const ops::Pool2d& op) {
    check(op);
    const ops::Patches& patches = op.patches;
    Launch pool = launch<PoolKernel>({},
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
