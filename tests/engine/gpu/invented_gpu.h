#pragma once

// A device that exists only as a description, and a ladder with its fast rungs.

#include <functional>

#include "engine/gpu/fragments.h"
#include "engine/gpu/ladder.h"

namespace vkserve::gpu {

inline ElementMap map_of(uint32_t lanes, uint32_t elements, const std::function<uint32_t(uint32_t, uint32_t)>& held) {
    ElementMap map(lanes, std::vector<uint32_t>(elements));
    for (uint32_t lane = 0; lane < lanes; ++lane) {
        for (uint32_t element = 0; element < elements; ++element) map[lane][element] = held(lane, element);
    }
    return map;
}

inline constexpr vk::MatrixShape kSixteens{16, 16, 16};

/// As an H100 reports it.
inline const ElementMap kQuarters = map_of(32, 8, [](uint32_t lane, uint32_t e) {
    return (lane / 4 + e / 4 * 8) * 16 + lane % 4 * 2 + e % 2 + e % 4 / 2 * 8;
});

inline vk::Snapshot invented_gpu(uint32_t lanes, uint32_t threads = 1024, uint32_t shared_bytes = 49152) {
    return {.api_minor = 3,
            .kind = vk::DeviceKind::kDiscrete,
            .cores = 132,
            .features = {true, lanes, false, true, {kSixteens}},
            .limits = {threads, shared_bytes, {65535, 65535, 65535}, uint64_t{1} << 31}};
}

inline const Ladder kFullLadder{.one_row = true,
                                .matrix_products = {fit_fragments(kSixteens, kQuarters, kQuarters).value()},
                                .subnormal_halves = true,
                                .matrix_attention = kSixteens,
                                .decode_attention = kSixteens,
                                .fast_delta = true,
                                .matrix_experts = true};

}  // namespace vkserve::gpu
