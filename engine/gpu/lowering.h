#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/gpu/kernels.h"
#include "engine/gpu/ladder.h"
#include "engine/gpu/launch.h"
#include "engine/gpu/tiling.h"
#include "engine/ops/ops.h"

namespace vkserve::gpu {

/// Turns ops into stages of kernel launches, each on the highest rung that can take it. Touches no device.
class Lowering {
public:
    Lowering(const vk::Snapshot& device, const Ladder& ladder, const Tuning& tuning, uint64_t scratch_address)
        : device_(device), ladder_(ladder), tuning_(tuning), scratch_address_(scratch_address) {}

    /// The scratch memory starts with this many u32 counters. They must be zero at first, and stages leave them so.
    static constexpr uint32_t kCounters = 4096;

    void add(const ops::Op& op);

    [[nodiscard]] std::vector<Stage> stages() && { return std::move(stages_); }
    /// How much memory the stages use from the scratch address on.
    [[nodiscard]] uint64_t scratch_bytes() const { return scratch_bytes_; }

private:
    struct Product;
    /// Halves and their scales, or floats and their norm's weights for a kernel that narrows them itself.
    struct Narrowed {
        ops::Region values;
        ops::Region factors;
    };
    struct Teams;
    struct Splits;

    // lowering.cpp
    void lower(const ops::Embed& op);
    void lower(const ops::Norm& op);
    /// Memory for the current op alone.
    ops::Region scratch(uint64_t bytes);
    [[nodiscard]] kernels::Subgroups subgroups(uint32_t count) const;

    // lower_matmul.cpp
    void lower(const ops::Matmul& op);
    static std::vector<Product> products_of(const ops::Matmul& op);
    Stage one_row_products(const ops::Matmul& op, std::vector<Product>& products);
    Stage tiled_products(const ops::Matmul& op, std::vector<Product>& products);
    /// Adds the launch that brings the op's activations into this form to `stage`, and returns where it leaves them.
    ops::Region tiled_input(const ops::Matmul& op, const BatchTiling& tiling, kernels::Form form, Stage& stage);
    Stage matrix_products(const ops::Matmul& op, std::vector<Product>& products);
    Stage baseline_products(const ops::Matmul& op, std::vector<Product>& products);
    Narrowed narrow(ops::Region in, const std::optional<ops::RmsNorm>& norm, uint32_t tokens, uint32_t width,
                    uint32_t padded_tokens);

    // lower_experts.cpp
    void lower(const ops::ExpertMatmul& op);
    /// Whether to take the kernels of shaders/experts/dots.glsl where matrices would also do.
    [[nodiscard]] bool has_few_slots(uint32_t rows, uint32_t used, uint32_t experts) const;
    void matrix_experts(const ops::ExpertMatmul& op);
    void scalar_experts(const ops::ExpertMatmul& op);
    Teams form_teams(const ops::ExpertMatmul& op, uint32_t size, uint32_t threads);
    void drop_last_stage_if_repeated();

    // lower_expert_block.cpp
    void lower(const ops::ExpertBlock& op);
    Stage gate_and_up(const ops::ExpertBlock& op, const CrewTiling& tiling);
    Stage down_and_sum(const ops::ExpertBlock& op, const CrewTiling& tiling);

    // lower_products.cpp
    void lower(const ops::BatchedMatmul& op);
    void lower(const ops::Route& op);
    void lower(const ops::SumExperts& op);

    // lower_rows.cpp
    void lower(const ops::GetRows& op);
    void lower(const ops::SetRows& op);
    void lower(const ops::LayerNorm& op);
    void lower(const ops::Blend& op);
    void lower(const ops::SoftMax& op);
    void lower(const ops::Glu& op);
    void lower(const ops::TopK& op);

    // lower_attention.cpp
    void lower(const ops::Hadamard& op);
    void lower(const ops::RotateAndCache& op);
    void lower(const ops::Attention& op);
    void matrix_attention(const ops::Attention& op, vk::MatrixShape shape, const AttentionTiling& tiling);
    void decode_attention(const ops::Attention& op, vk::MatrixShape shape, const DecodeTiling& tiling);
    void subgroup_attention(const ops::Attention& op, const SubgroupAttentionTiling& tiling);
    void baseline_attention(const ops::Attention& op);
    void unfused_attention(const ops::Attention& op);
    Splits plan_splits(const ops::Attention& op, uint32_t workgroups, uint32_t wanted, uint32_t queries_in_one,
                       uint32_t tile);
    Splits plan_segments(const ops::Attention& op, uint32_t workgroups, uint32_t wanted, uint32_t queries_in_one,
                         uint32_t tile);
    void add_attention(const ops::Attention& op, const Splits& splits, Launch attend);

    // lower_delta.cpp
    void lower(const ops::DeltaNet& op);

    // lower_image.cpp
    void lower(const ops::Im2Col& op);
    void lower(const ops::Conv2d& op);
    void lower(const ops::Pool2d& op);

    // lower_sampling.cpp
    void lower(const ops::Sample& op);
    void lower(const ops::Score& op);
    ops::Region summarize(const ops::Sample& op, ops::Region adjusted);
    [[nodiscard]] kernels::SelectionConstants selection(uint32_t vocabulary) const;

    const vk::Snapshot& device_;
    const Ladder& ladder_;
    const Tuning& tuning_;
    uint64_t scratch_address_;
    uint64_t scratch_in_use_ = 0;
    uint64_t scratch_bytes_ = kCounters * sizeof(uint32_t);
    std::vector<Stage> stages_;
};

inline kernels::Address address_or_none(ops::Region region) { return region.empty() ? 0 : region.address; }

inline constexpr uint32_t kWorkOfAWeight = 8;  // multiply-adds that take as long as loading and decoding one

float power_of_two_above(float x);
/// Read as subnormal halves, weights err by about 2^-20 of their bound, which must stay far under a typical one.
bool suits_subnormals(const ops::Matrix& matrix);

/// Copies of the op at smaller sizes, which together need every pipeline that any smaller size needs.
std::vector<ops::Op> smaller_variants(const ops::Op& op);

}  // namespace vkserve::gpu
