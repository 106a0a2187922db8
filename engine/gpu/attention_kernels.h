#pragma once

// The interfaces of the kernels in shaders/attention, as in kernels.h.

#include "engine/gpu/kernels.h"

namespace vkserve::gpu::kernels {

struct RotationConstants {
    uint32_t pairs, axes;
    Flag adjacent, norm;
    float query_epsilon, key_epsilon;
};

struct ScoringConstants {
    Flag causal;
    uint32_t window;
    float soft_cap;
    Flag sinks;
};

struct Rotate {
    static constexpr std::string_view kShader = "attention/rotate";
    struct Constants {
        Workgroup workgroup;
        uint32_t head_size, kv_heads, query_heads;
        uint32_t key_type, value_type, head_threads, hadamard_block;
        RotationConstants rotation;
    };
    struct Args {
        Address qkv, frequencies, coordinates, query_norm, key_norm, queries, keys, values, places, page_lists;
        float magnitude;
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

/// All zero: no segments.
struct SegmentConstants {
    uint32_t tile, first_tiles;

    /// How many of them hold the positions before `end`.
    [[nodiscard]] uint32_t count(uint32_t end) const {
        uint32_t segments = 0;
        for (uint64_t start = 0; start < end; ++segments) start += uint64_t{first_tiles + segments / 2} * tile;
        return segments;
    }
};

struct FlashArgs {
    Address queries, keys, values, places, page_lists, runs, sinks, result, weights, parts;
    uint32_t run_count, splits;
    float scale;
};

struct BaselineAttention {
    static constexpr std::string_view kShader = "attention/baseline";
    struct Constants {
        Workgroup workgroup;
        HeadConstants heads;
        uint32_t heads_at_once;
        ScoringConstants scoring;
        SegmentConstants segments;
    };
    using Args = FlashArgs;
};

struct SubgroupAttention {
    static constexpr std::string_view kShader = "attention/subgroups";
    struct Constants {
        Subgroups subgroups;
        HeadConstants heads;
        uint32_t split, heads_at_once, sharers, positions;
        ScoringConstants scoring;
        SegmentConstants segments;  // it has none
    };
    struct Args {
        FlashArgs flash;
        uint32_t rows;
    };
};

struct MatrixAttention {
    static constexpr std::string_view kShader = "attention/matrix";
    struct Constants {
        Subgroups subgroups;
        vk::MatrixShape shape;
        HeadConstants heads;
        uint32_t keys;
        ScoringConstants scoring;
        SegmentConstants segments;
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
        RotationConstants rotation;
        ScoringConstants scoring;
    };
    struct Args {
        Address qkv, frequencies, coordinates, query_norm, key_norm, keys, values, places, page_lists, sinks, result;
        Address parts, arrivals;
        float magnitude, scale;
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

struct FoldSegments {
    static constexpr std::string_view kShader = "attention/fold";
    struct Constants {
        Workgroup workgroup;
        HeadConstants heads;
        ScoringConstants scoring;
        SegmentConstants segments;
    };
    using Args = FlashArgs;
};

struct UnfusedPass {
    struct Constants {
        Workgroup workgroup;
        HeadConstants heads;
        ScoringConstants scoring;
    };
    struct Args {
        Address queries, keys, values, places, page_lists, runs, sinks, scores, result;
        uint32_t first_row, run_count, max_context;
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

}  // namespace vkserve::gpu::kernels
