#pragma once

// The layout of a matrix on a GPU. One copy serves one sequence, batches and row look-up, on every device.
//
// A matrix is a run of tiles of 8 rows; rows past the end are zero. Along a row, 32 columns are a *block*, the
// unit that one GPU thread decodes, and 4 columns are a *quad*. Float formats are padded with zeros to whole
// blocks. A tile is its format's planes, one after another, and then padding up to a multiple of 128 bytes.
// A plane is [group][row of the tile][entry], so neighbouring threads load neighbouring entries.
//
// The integer codes of a quad c0 c1 c2 c3 occupy the four bytes of a word in the order c0 c2 c1 c3. One mask
// then gives an operand for a packed dot product, and another gives two neighbours as a pair of halves.
//
//   plane        group       entry
//   nibbles      block       16 B  word w: quad 2w in the low nibbles, quad 2w + 1 in the high ones
//   fifth bits   block        4 B  bit q of each byte: bit 4 of quad q's code
//   top pairs    block        8 B  word h, bits 2j and 2j + 1 of each byte: bits 4 and 5 of quad 4h + j's code
//   bytes        half block  16 B  word w: the signed codes of that half's quad w
//   scale        block        2 B  a half
//   K scales     8 blocks    16 B  halves d and dmin; byte 4 + j: scale j | (min j & 3) << 6;
//                                  nibble j of the last word: min j >> 2
//   sub-scales   block        2 B  the signed scales of the block's two halves
//   super-scale  8 blocks     2 B  a half
//   floats       16 bytes    16 B  8 halves, 8 bfloats or 4 floats, in order
//
//   Q4_0  nibbles, scale                 Q4_K  nibbles, K scales
//   Q5_0  nibbles, fifth bits, scale     Q5_K  nibbles, fifth bits, K scales
//   Q8_0  bytes, scale                   Q6_K  nibbles, top pairs, sub-scales, super-scale
//   F32, F16, BF16  floats

#include <cstdint>

#include "engine/base/integers.h"
#include "engine/quant/format.h"

namespace vkserve {

inline constexpr uint32_t kTileRows = 8;
inline constexpr uint32_t kBlockColumns = 32;
inline constexpr uint32_t kTileAlignment = 128;  // bytes

inline uint64_t tile_bytes(const Format& format, uint32_t columns) {
    return round_up(kTileRows * format.row_bytes(round_up(columns, kBlockColumns)), kTileAlignment);
}

}  // namespace vkserve
