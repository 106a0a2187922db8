#pragma once

// The interfaces of the kernels in shaders/delta, as in kernels.h.

#include "engine/gpu/kernels.h"

namespace vkserve::gpu::kernels {

struct DeltaPass {
    struct Constants {
        Workgroup workgroup;
        uint32_t head_size, taps;
    };
    struct Args {
        Address source, taps, decays, step_bias, norm_weight, runs, run_states, states, result, mixed, factors, weights;
        uint32_t key_heads, value_heads, run_count;
        float epsilon;
    };
};

struct DeltaConvolve : DeltaPass {
    static constexpr std::string_view kShader = "delta/convolve";
};

struct DeltaScan {
    static constexpr std::string_view kShader = "delta/scan";
    struct Constants {
        DeltaPass::Constants layer;
        uint32_t parts;
    };
    using Args = DeltaPass::Args;
};

struct DeltaSolve {
    static constexpr std::string_view kShader = "delta/solve";
    struct Constants {
        DeltaPass::Constants layer;
        uint32_t chunk_rows;
    };
    using Args = DeltaPass::Args;
};

struct DeltaCarry {
    static constexpr std::string_view kShader = "delta/carry";
    struct Constants {
        DeltaPass::Constants layer;
        uint32_t chunk_rows, columns;
    };
    using Args = DeltaPass::Args;
};

struct DeltaStep : DeltaPass {
    static constexpr std::string_view kShader = "delta/step";
};

struct DeltaRemember : DeltaPass {
    static constexpr std::string_view kShader = "delta/remember";
};

struct DeltaGate : DeltaPass {
    static constexpr std::string_view kShader = "delta/gate";
};

}  // namespace vkserve::gpu::kernels
