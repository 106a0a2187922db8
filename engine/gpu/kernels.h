#pragma once

// Every kernel's interface: its shader, its specialization constants in the order of their ids, and its push
// constants. Building a pipeline checks both against the SPIR-V. The shaders document the fields.

#include <cstdint>
#include <string_view>

#include "engine/gpu/fragments.h"
#include "engine/ops/cache.h"
#include "vk/snapshot.h"

namespace vkserve::gpu::kernels {

using Address [[gnu::aligned(4)]] = uint64_t;  // 0: absent. So aligned, it leaves no padding in a struct.
using Flag = uint32_t;

inline constexpr uint32_t kBaselineThreads = 128;

struct Workgroup {
    uint32_t threads = kBaselineThreads;
};

struct Subgroups {
    uint32_t threads;
    uint32_t lanes;
};

struct Copy {
    static constexpr std::string_view kShader = "rows/copy";
    using Constants = Workgroup;
    struct Args {
        Address from, to;
        uint32_t words;
    };
};

struct Touch {
    static constexpr std::string_view kShader = "rows/touch";
    using Constants = Workgroup;
    struct Args {
        Address word;
        uint32_t zero = 0;
    };
};

struct CountUp {
    static constexpr std::string_view kShader = "rows/tally";
    using Constants = Workgroup;
    struct Args {
        Address counter, report;
    };
};

struct Embed {
    static constexpr std::string_view kShader = "rows/embed";
    struct Constants {
        Workgroup workgroup;
        uint32_t columns;
    };
    struct Args {
        Address table, tokens, latest, result, codebook;
        uint32_t tile_bytes, first_row, rows;
    };
};

struct Norm {
    static constexpr std::string_view kShader = "rows/norm";
    struct Constants {
        Workgroup workgroup;
        Flag picks;
        Flag normalises;
    };
    struct Args {
        Address source, picks, weight, result;
        uint32_t width;
        float epsilon;
    };
};

struct TableKernel {
    static constexpr uint32_t kF32 = ops::kCacheTypeNames.size();
    struct Constants {
        Workgroup workgroup;
        uint32_t type, head_size;
    };
    struct Args {
        Address table, indices, rows;
        uint32_t table_rows, width;
    };
};
struct GetRows : TableKernel {
    static constexpr std::string_view kShader = "rows/get_rows";
};
struct SetRows : TableKernel {
    static constexpr std::string_view kShader = "rows/set_rows";
};

struct Blend {
    static constexpr std::string_view kShader = "rows/blend";
    static constexpr uint32_t kBatch = 8;  // values that a thread takes at once
    using Constants = Workgroup;
    struct Args {
        Address source, weight, addend, result, row_scales;
        uint32_t width, stride, span;
        Flag normalises, has_row_scales;
        float epsilon, in_scale, scale, soft_cap;
    };
};

enum Gate : uint32_t { kNoGate, kSiluGate, kGeluGate };

struct ProductArgs {
    Address weights, up_weights, source, factors, bias, result, codebook;
    uint32_t tile_bytes, outputs, tokens, result_stride;
    Flag residual;
    float epsilon;
    float weight_bound, up_bound;
    float weight_scale, up_scale;
    uint32_t padded_tokens, zero;
};

struct BaselineProduct {
    static constexpr std::string_view kShader = "matmul/baseline";
    struct Constants {
        Workgroup workgroup;
        uint32_t columns;
        Flag aligned;
        Gate gate;
        uint32_t tokens;
        Flag precise;
    };
    using Args = ProductArgs;
};

struct OneRowProduct {
    static constexpr std::string_view kShader = "matmul/one_row";
    struct Constants {
        Subgroups subgroups;
        uint32_t columns;
        Flag aligned;
        Gate gate;
        Flag norm;
        uint32_t tiles, passes, tokens;
    };
    using Args = ProductArgs;
};

/// See shaders/matmul/forms.glsl.
enum Form : uint32_t { kFloats, kWide, kPaired };
constexpr uint32_t block_bytes(Form form) { return 16 * (form == kFloats ? 8 : form == kWide ? 5 : 4); }

struct TiledProduct {
    static constexpr std::string_view kShader = "matmul/tiled";
    struct Constants {
        Subgroups subgroups;
        uint32_t columns;
        Gate gate;
        uint32_t split, tiles, tokens;
        Form form;
    };
    using Args = ProductArgs;
};

struct TiledInput {
    static constexpr std::string_view kShader = "matmul/tiled_input";
    struct Constants {
        Subgroups subgroups;
        uint32_t columns;
        Flag aligned, norm;
        Form form;
    };
    struct Args {
        Address source, norm_weight, result;
        uint32_t tile_tokens, steps, step_blocks;
        float epsilon;
    };
};

struct MatrixProduct {
    static constexpr std::string_view kShader = "matmul/matrix";
    struct Constants {
        Subgroups subgroups;
        Fragments fragments;
        uint32_t columns;
        Gate gate;
        uint32_t a_tiles, b_tiles, split;
        Flag subnormal, aligned;
        uint32_t turns;
        Flag narrows, norm;
    };
    using Args = ProductArgs;
};

struct Narrow {
    static constexpr std::string_view kShader = "matmul/narrow";
    struct Constants {
        Subgroups subgroups;
        uint32_t columns;
        Flag aligned, norm;
        uint32_t steps, slots;
    };
    struct Args {
        Address source, norm_weight, halves, scales;
        uint32_t padded_tokens;
        float epsilon;
    };
};

struct Probe {
    static constexpr std::string_view kShader = "matmul/probe";
    struct Constants {
        Subgroups subgroups;
        vk::MatrixShape shape;
    };
    struct Args {
        Address a, b;
    };
};

struct Summarize {
    static constexpr std::string_view kShader = "sampling/summarize";
    static constexpr uint32_t kSlice = 128;    // tokens in one summary
    static constexpr uint32_t kTokens = 1024;  // in one workgroup
    struct Constants {
        Workgroup workgroup;
        Flag adjust;
    };
    struct Args {
        Address logits, draws, biases, recent, latest, masks, adjusted, summaries;
        uint32_t vocabulary;
    };
};

struct SelectionConstants {
    Workgroup workgroup;
    uint32_t vocabulary;
};

struct Draw {
    static constexpr std::string_view kShader = "sampling/draw";
    using Constants = SelectionConstants;
    struct Args {
        Address logits, adjusted, summaries, draws, latest, result;
    };
};

struct Score {
    static constexpr std::string_view kShader = "sampling/score";
    using Constants = SelectionConstants;
    struct Args {
        Address logits, summaries, chosen, result;
    };
};

}  // namespace vkserve::gpu::kernels
