#pragma once

// How kernels share out their work: pure functions of the device and the sizes. A choice depends on a row count
// only through tiling_tokens(), so a model needs few pipelines. bench/sweeps times the alternatives.

#include <cstdint>
#include <optional>

#include "engine/gpu/kernels.h"
#include "engine/gpu/ladder.h"
#include "engine/ops/ops.h"

namespace vkserve::gpu {

/// A product, or one launch's share of it.
struct ProductSize {
    const Format* format;
    uint32_t outputs;  // if gated, of the gate alone
    uint32_t columns;
    uint32_t tokens;
    bool gated;

    [[nodiscard]] uint32_t weight_rows() const { return gated ? 2 * outputs : outputs; }
};

/// An ops::ExpertMatmul.
struct ExpertsSize {
    uint32_t outputs;  // of one expert
    uint32_t columns;
    uint32_t tokens;
    uint32_t experts;
    uint32_t used;
    bool has_codebook = false;  // the weights' format
};

/// See shaders/matmul/one_row.comp.
struct OneRowTiling {
    uint32_t subgroups;
    uint32_t tiles;
    uint32_t passes;
};

/// See shaders/matmul/tiled.comp.
struct BatchTiling {
    uint32_t subgroups;
    uint32_t split;
    uint32_t tiles;
    uint32_t tokens;
};

/// See shaders/experts/dots.glsl.
struct CrewTiling {
    uint32_t split;
    uint32_t tiles;
};

struct BlockTiling {
    CrewTiling gate;
    CrewTiling down;
};

/// See shaders/matmul/matrix.comp.
struct MatrixTiling {
    uint32_t shape;  // an index into Ladder::matrix_products
    uint32_t subgroups;
    uint32_t split;
    uint32_t a_tiles;
    uint32_t b_tiles;  // at most 5
    uint32_t turns = 1;
    bool narrows = false;  // only for one token

    /// Tilings with as many parts give the same bits.
    [[nodiscard]] uint32_t parts() const { return split * turns; }
    bool operator==(const MatrixTiling&) const = default;
};

/// See shaders/attention/subgroups.comp.
struct SubgroupAttentionTiling {
    uint32_t subgroups;
    uint32_t split;
    uint32_t heads;
    uint32_t sharers;
    uint32_t positions;
    uint32_t workgroups;  // positions are split until there are about this many
};

/// See shaders/attention/matrix.comp.
struct AttentionTiling {
    uint32_t subgroups;
    uint32_t keys;
    uint32_t workgroups;  // as above
};

/// See shaders/attention/decode.comp.
struct DecodeTiling {
    uint32_t subgroups;
    uint32_t workgroups;  // as above
};

/// See shaders/delta/carry.comp.
struct DeltaTiling {
    uint32_t chunk_rows;  // 16 or 32
    uint32_t columns;
    uint32_t threads;
    uint32_t least_rows = 2;  // an op whose runs have fewer on average takes the scan
};

/// The one-row kernel takes this many tokens in a workgroup, where there are as many.
inline constexpr uint32_t kOneRowTokens = 2;

/// The fewest positions for which subgroup attention takes a further workgroup.
inline constexpr uint32_t kShortestSplit = 128;

/// Replaces the choices below, for sweeps and tests.
struct Tuning {
    std::optional<OneRowTiling> one_row;
    std::optional<BatchTiling> batch;
    std::optional<MatrixTiling> matrix;
    std::optional<SubgroupAttentionTiling> subgroup_attention;
    std::optional<AttentionTiling> attention;
    std::optional<DecodeTiling> decode;
    std::optional<bool> spreads_segments;  // see shaders/attention/segments.glsl
    std::optional<DeltaTiling> delta;      // it must pass can_take()
    std::optional<MatrixTiling> experts;   // for shaders/experts/matrix.comp, which then takes even few slots
    std::optional<CrewTiling> expert_gate, expert_down;
    std::optional<uint32_t> blend_threads;
};

/// The token count, at least this one, whose tilings a product gets.
uint32_t tiling_tokens(uint32_t tokens);

OneRowTiling one_row_tiling(const vk::Snapshot& device, const ProductSize& size);
kernels::Form form_for(const Format& format);
BatchTiling batch_tiling(const vk::Snapshot& device, const ProductSize& size);
CrewTiling expert_tiling(const vk::Snapshot& device, const Format& format, uint32_t columns);
/// It does not depend on the rows. Nothing if a workgroup cannot have a crew for each slot of a row.
std::optional<BlockTiling> block_tiling(const vk::Snapshot& device, const ops::ExpertBlock& op);
/// On a deterministic ladder, the number of parts does not depend on the tokens.
MatrixTiling matrix_tiling(const vk::Snapshot& device, const Ladder& ladder, const ProductSize& size);
/// Likewise, for shaders/experts/matrix.comp. Its matrices of tokens hold one team of slots.
MatrixTiling expert_matrix_tiling(const vk::Snapshot& device, const Ladder& ladder, const ExpertsSize& size);
/// A small tiling that suits any device.
MatrixTiling plain_tiling(uint32_t parts, bool gated);
/// These three give nothing if the kernel cannot take this head size.
std::optional<SubgroupAttentionTiling> subgroup_attention_tiling(const vk::Snapshot& device, const ops::Attention& op);
std::optional<AttentionTiling> attention_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads);
std::optional<DecodeTiling> decode_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads,
                                          uint32_t rows);
/// Nothing if the chunked kernels cannot take this head size.
std::optional<DeltaTiling> delta_tiling(const vk::Snapshot& device, uint32_t head_size);
/// For shaders/delta/step.comp. Nothing if a workgroup cannot hold a memory of this head size.
std::optional<uint32_t> delta_step_threads(const vk::Snapshot& device, uint32_t head_size);
/// Whether the tiling shares out such a head evenly, within the device's limits.
bool can_take(const vk::Snapshot& device, uint32_t head_size, const DeltaTiling& tiling);

uint32_t shared_bytes(uint32_t tokens, const OneRowTiling& tiling);
uint32_t shared_bytes(uint32_t lanes, const Format& format, const BatchTiling& tiling);
uint32_t shared_bytes(uint32_t head_size, const SubgroupAttentionTiling& tiling);
/// For one turn, and without narrowing.
uint32_t shared_bytes(vk::MatrixShape shape, const MatrixTiling& tiling);
uint32_t shared_bytes(vk::MatrixShape shape, uint32_t head_size, const AttentionTiling& tiling);
uint32_t shared_bytes(vk::MatrixShape shape, ops::Heads heads, const DecodeTiling& tiling);

}  // namespace vkserve::gpu
