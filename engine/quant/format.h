#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace vkserve {

inline constexpr uint32_t kMostCodebookBytes = 8192;

/// A weight format: how a file stores a row of values, and how a GPU does (see tiles.h).
struct Format {
    std::string_view name;  // as customary: "Q4_K". In lower case, it names the decoder in shaders/formats.
    uint32_t gguf_type;
    uint32_t block_values;  // a row's length is a multiple of this
    uint32_t block_bytes;

    /// Decodes whole blocks; `values.size()` says how many. `blocks` need not be aligned.
    void (*decode)(const std::byte* blocks, std::span<float> values);

    /// Writes up to kTileRows rows of `columns` values, in file order, as one tile into zeroed memory.
    /// Returns a bound on the magnitudes of the values: tight for floats, from the scales otherwise, and
    /// infinity if any is not finite.
    float (*repack)(const std::byte* rows, uint32_t row_count, uint32_t columns, std::byte* tile);

    /// For self-tests: makes random bytes a valid block, whose values are roughly `scale` times whole numbers.
    /// With `exact` and a scale of 1 or -1, they are whole numbers that a half can hold. So is each scale times a code
    /// that still has its offset, since a device need not fuse that product with the subtraction.
    void (*invent)(std::byte* block, float scale, bool exact);

    /// What the GPU's decoder looks codes up in. Its kernels keep a copy in shared memory.
    std::span<const uint32_t> codebook;

    [[nodiscard]] uint32_t table_bytes() const { return static_cast<uint32_t>(codebook.size_bytes()); }
    [[nodiscard]] bool quantized() const { return block_values > 1; }
    [[nodiscard]] uint64_t row_bytes(uint64_t columns) const { return columns / block_values * block_bytes; }
};

namespace formats {
extern const Format f32, f16, bf16, q1_0, q4_0, q4_1, q5_0, q5_1, q8_0, q2_k, q3_k, q4_k, q5_k, q6_k;
extern const Format iq1_s, iq1_m, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s, iq4_nl, iq4_xs, tq1_0, tq2_0, mxfp4, nvfp4;
}  // namespace formats

std::span<const Format* const> all_formats();

/// Null if the type is not supported.
const Format* find_format(uint32_t gguf_type);

/// The customary name of any GGUF type id, supported or not; empty if there is none.
std::string_view gguf_type_name(uint32_t gguf_type);

}  // namespace vkserve
