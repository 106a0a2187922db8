#pragma once

// The kernel ladder: cooperative matrices, then subgroups with integer dot products, then the baseline.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/gpu/fragments.h"
#include "vk/snapshot.h"

namespace vkserve::gpu {

/// A rung that a device's features nominate, but that failed its trial there.
struct Rejection {
    std::string rung;  // one of the names below
    std::string reason;
};

namespace rungs {
inline constexpr const char* kBaseline = "the baseline";  // nothing is below it, so no model runs on such a device
inline constexpr const char* kOneRowProduct = "the one-row product";
inline constexpr const char* kTiledProduct = "the tiled product";
inline constexpr const char* kSubgroupAttention = "subgroup attention";
inline constexpr const char* kMatrixProduct = "the matrix product";
inline constexpr const char* kMatrixExperts = "the matrix product of experts";
inline constexpr const char* kMatrixAttention = "matrix attention";
inline constexpr const char* kDecodeAttention = "decode attention";
inline constexpr const char* kFastDelta = "the fast delta net";
}  // namespace rungs

/// The rungs above the baseline that a device uses.
struct Ladder {
    bool one_row = false;
    bool tiled_product = false;
    bool subgroup_attention = false;
    std::vector<Fragments> matrix_products;  // one for each usable shape, the widest first; empty: none
    bool subnormal_halves = false;           // arithmetic keeps them, so they can stand for codes in matrix products
    std::optional<vk::MatrixShape> matrix_attention;
    std::optional<vk::MatrixShape> decode_attention;
    bool fast_delta = false;
    bool matrix_experts = false;      // counts only together with matrix_products
    std::vector<Rejection> rejected;  // in the order of their trials
    // The rungs run in forms whose order of sums does not depend on the other rows of an op; see docs/determinism.md.
    bool deterministic = false;

    /// A rejection of the baseline is always the last.
    [[nodiscard]] bool has_baseline() const { return rejected.empty() || rejected.back().rung != rungs::kBaseline; }
};

/// Whether the ladder that an earlier run found is taken as it is.
enum class Climb : uint8_t { kOnce, kAgain };

// Why a device's features do not nominate it for something; empty if they do.
std::string why_unusable(const vk::Snapshot& device);
std::string why_no_subgroups(const vk::Snapshot& device);
std::string why_no_matrices(const vk::Snapshot& device);

/// The device's shapes that the kernels can take, the widest first.
std::vector<vk::MatrixShape> usable_shapes(const vk::Snapshot& device);

}  // namespace vkserve::gpu
