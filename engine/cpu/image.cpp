#include "engine/cpu/image.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>

#include "engine/base/integers.h"
#include "engine/cpu/kernels.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

constexpr uint32_t kTaskPatches = 48;

/// Calls `task` with the first patch and the count of each share.
void share_patches(const auto& op, ThreadPool& pool, const std::function<void(uint32_t, uint32_t)>& task) {
    check(op);
    const uint32_t total = op.patches.total();
    pool.run(ceil_div(total, kTaskPatches), [&](uint32_t share, uint32_t) {
        task(share * kTaskPatches, std::min(kTaskPatches, total - share * kTaskPatches));
    });
}

/// For ops that do little but copy.
void compute_as_reference(const auto& op, ThreadPool& pool) {
    share_patches(op, pool, [&](uint32_t first, uint32_t count) {
        for (uint32_t patch = first; patch < first + count; ++patch) compute_patch(op, patch);
    });
}

void convolve(const ops::Conv2d& op, uint32_t first_patch, uint32_t patches) {
    const uint32_t columns = op.patches.values();
    const size_t stride = round_up(columns, kInputPadding);
    hwy::AlignedVector<float> inputs(patches * stride);
    for (uint32_t i = 0; i < patches; ++i) cut_patch(op.patches, first_patch + i, 0, {&inputs[i * stride], columns});

    const ops::Matrix weights{op.half_weights ? &formats::f16 : &formats::f32, op.filters, columns, op.weights};
    const uint32_t per_image = op.patches.per_image();
    std::array<float, kTaskPatches * kTaskOutputs> products;
    for (uint32_t first = 0; first < op.filters; first += kTaskOutputs) {
        const uint32_t filters = std::min(kTaskOutputs, op.filters - first);
        multiply({weights.format, row_of(weights, first), filters, columns, inputs.data(), patches, products.data()});
        for (uint32_t n = 0; n < filters; ++n) {
            const float bias = op.bias.empty() ? 0 : ops::element<float>(op.bias, first + n);
            for (uint32_t i = 0; i < patches; ++i) {
                const uint32_t patch = first_patch + i;
                row_of(op.out, patch / per_image * op.filters + first + n, per_image)[patch % per_image] =
                    products[i * kTaskOutputs + n] + bias;
            }
        }
    }
}

}  // namespace

void compute_image(const ops::Im2Col& op, ThreadPool& pool) { compute_as_reference(op, pool); }

void compute_image(const ops::Pool2d& op, ThreadPool& pool) { compute_as_reference(op, pool); }

void compute_image(const ops::Conv2d& op, ThreadPool& pool) {
    share_patches(op, pool, [&](uint32_t first, uint32_t count) { convolve(op, first, count); });
}

}  // namespace vkserve::cpu
