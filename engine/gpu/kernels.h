#pragma once

// Every kernel's interface: its shader, its specialization constants in the order of their ids, and its push
// constants. Building a pipeline checks both against the SPIR-V. The shaders document the fields.

#include <cstdint>
#include <string_view>

#include "engine/gpu/fragments.h"
#include "vk/snapshot.h"

namespace vkserve::gpu::kernels {

using Address = uint64_t;  // 0: absent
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

struct Embed {
    static constexpr std::string_view kShader = "rows/embed";
    struct Constants {
        Workgroup workgroup;
        uint32_t columns;
    };
    struct Args {
        Address table, tokens, latest, result, codebook;
        uint32_t tile_bytes;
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

struct ProductArgs {
    Address weights, up_weights, source, factors, bias, result, codebook;
    uint32_t tile_bytes, outputs, tokens, result_stride;
    Flag residual;
    float epsilon;
    float weight_bound, up_bound;
    uint32_t padded_tokens, zero;
};

struct BaselineProduct {
    static constexpr std::string_view kShader = "matmul/baseline";
    struct Constants {
        Workgroup workgroup;
        uint32_t columns;
        Flag aligned, gated;
        uint32_t tokens;
    };
    using Args = ProductArgs;
};

struct OneRowProduct {
    static constexpr std::string_view kShader = "matmul/one_row";
    struct Constants {
        Subgroups subgroups;
        uint32_t columns;
        Flag aligned, gated, norm;
        uint32_t tiles, passes, tokens;
    };
    using Args = ProductArgs;
};

struct MatrixProduct {
    static constexpr std::string_view kShader = "matmul/matrix";
    struct Constants {
        Subgroups subgroups;
        Fragments fragments;
        uint32_t columns;
        Flag gated;
        uint32_t a_tiles, b_tiles, split;
        Flag subnormal, aligned;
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

struct Rotate {
    static constexpr std::string_view kShader = "attention/rotate";
    struct Constants {
        Workgroup workgroup;
        uint32_t head_size, kv_heads, query_heads, pairs;
        Flag adjacent, norm;
        uint32_t key_type, value_type, head_threads, hadamard_block;
    };
    struct Args {
        Address qkv, frequencies, query_norm, key_norm, queries, keys, values, places, page_lists;
        float query_epsilon, key_epsilon, magnitude;
    };
};

struct Hadamard {
    static constexpr std::string_view kShader = "attention/hadamard";
    struct Constants {
        Workgroup workgroup;
        uint32_t block;
    };
    struct Args {
        Address data;
        uint32_t width;
    };
};

struct HeadConstants {
    uint32_t head_size, kv_heads, group, key_type, value_type;
};

struct FlashArgs {
    Address queries, keys, values, places, page_lists, runs, result, weights;
    uint32_t splits;
    float scale;
};

struct BaselineAttention {
    static constexpr std::string_view kShader = "attention/baseline";
    struct Constants {
        Workgroup workgroup;
        HeadConstants heads;
        uint32_t heads_at_once;
    };
    using Args = FlashArgs;
};

struct MatrixAttention {
    static constexpr std::string_view kShader = "attention/matrix";
    struct Constants {
        Subgroups subgroups;
        vk::MatrixShape shape;
        HeadConstants heads;
        uint32_t keys;
    };
    using Args = FlashArgs;
};

struct DecodeAttention {
    static constexpr std::string_view kShader = "attention/decode";
    struct Constants {
        Subgroups subgroups;
        vk::MatrixShape shape;
        HeadConstants heads;
        Flag rotate;
        uint32_t pairs;
        Flag adjacent, norm;
    };
    struct Args {
        Address qkv, frequencies, query_norm, key_norm, keys, values, places, page_lists, result, parts, arrivals;
        float query_epsilon, key_epsilon, magnitude, scale;
    };
};

struct MergeSplits {
    static constexpr std::string_view kShader = "attention/merge";
    using Constants = Workgroup;
    struct Args {
        Address parts, weights, result;
        uint32_t splits, head_size;
    };
};

struct UnfusedPass {
    struct Constants {
        Workgroup workgroup;
        HeadConstants heads;
    };
    struct Args {
        Address queries, keys, values, places, page_lists, scores, result;
        uint32_t max_context;
        float scale;
    };
};
struct AttentionScores : UnfusedPass {
    static constexpr std::string_view kShader = "attention/scores";
};
struct AttentionSoftmax : UnfusedPass {
    static constexpr std::string_view kShader = "attention/softmax";
};
struct AttentionMix : UnfusedPass {
    static constexpr std::string_view kShader = "attention/mix";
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
        Address logits, draws, biases, recent, latest, adjusted, summaries;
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
