#pragma once

// The kernel ladder: cooperative matrices, then subgroups with integer dot products, then the baseline.

#include <optional>
#include <string>
#include <vector>

#include "engine/gpu/fragments.h"
#include "vk/snapshot.h"

namespace vkserve::gpu {

/// The rungs above the baseline that a device uses.
struct Ladder {
    bool one_row = false;
    std::vector<Fragments> matrix_products;  // one for each usable shape, the widest first; empty: none
    bool subnormal_halves = false;           // arithmetic keeps them, so they can stand for codes in matrix products
    std::optional<vk::MatrixShape> matrix_attention;
    std::optional<vk::MatrixShape> decode_attention;
};

// Why a device's features do not nominate it for something; empty if they do.
std::string why_unusable(const vk::Snapshot& device);
std::string why_no_subgroups(const vk::Snapshot& device);
std::string why_no_matrices(const vk::Snapshot& device);

/// The device's shapes that the kernels can take, the widest first.
std::vector<vk::MatrixShape> usable_shapes(const vk::Snapshot& device);

}  // namespace vkserve::gpu
