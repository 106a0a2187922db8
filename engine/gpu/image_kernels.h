#pragma once

// The interfaces of shaders/image, as in kernels.h.

#include "engine/gpu/kernels.h"
#include "engine/ops/image.h"

namespace vkserve::gpu::kernels {

struct Slide {
    ops::Slide slide;
    uint32_t outputs = slide.outputs();
};

struct Im2Col {
    static constexpr std::string_view kShader = "image/im2col";
    struct Constants {
        Workgroup workgroup;
        Flag halves;
    };
    struct Args {
        Address images, result;
        Slide depth, height, width;
        uint32_t channels, count;
    };
};

struct Convolve {
    static constexpr std::string_view kShader = "image/convolve";
    static constexpr uint32_t kFilters = 16;  // in one workgroup
    struct Constants {
        Workgroup workgroup;
        Flag half_weights, bias;
    };
    struct Args {
        Address images, weights, bias, result;
        Slide height, width;
        uint32_t channels, filters, patches;
    };
};

struct Pool {
    static constexpr std::string_view kShader = "image/pool";
    using Constants = Workgroup;
    struct Args {
        Address images, result;
        Slide height, width;
        uint32_t patches;
        Flag average;
    };
};

}  // namespace vkserve::gpu::kernels
