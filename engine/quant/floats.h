#pragma once

// What the float formats share.

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "engine/quant/planes.h"

namespace vkserve::quant {

template <typename Bits, float (*Widen)(Bits), Bits (*Narrow)(float)>
struct Floats {
    static void invent(std::byte* block, float value, bool /*exact*/) {
        const Bits bits = Narrow(value);
        std::memcpy(block, &bits, sizeof bits);
    }

    static void decode(const std::byte* blocks, std::span<float> values) {
        for (size_t i = 0; i < values.size(); ++i) values[i] = Widen(load<Bits>(blocks + i * sizeof(Bits)));
    }

    static float repack(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile) {
        using Entry = std::array<Bits, 16 / sizeof(Bits)>;
        const size_t row_bytes = columns * sizeof(Bits);
        const size_t whole = row_bytes / sizeof(Entry);
        const size_t rest = row_bytes % sizeof(Entry);
        constexpr size_t kPlanes = kBlockColumns * sizeof(Bits) / sizeof(Entry);
        std::vector<Plane<Entry>> planes;
        planes.reserve(kPlanes);
        while (planes.size() < kPlanes) planes.emplace_back(tile, ceil_div(columns, kBlockColumns));
        Largest<Bits, Widen> largest;
        for (uint32_t row = 0; row < row_count; ++row) {
            const std::byte* from = rows + row * row_bytes;
            const auto put = [&](size_t group, const Entry& entry) {
                planes[group % kPlanes].put(group / kPlanes, row, entry);
                for (const Bits bits : entry) largest.add(bits);
            };
            for (size_t group = 0; group < whole; ++group) put(group, load<Entry>(from + group * sizeof(Entry)));
            if (rest > 0) {
                Entry last{};
                std::memcpy(&last, from + row_bytes - rest, rest);
                put(whole, last);
            }
        }
        return largest.value();
    }
};

}  // namespace vkserve::quant
