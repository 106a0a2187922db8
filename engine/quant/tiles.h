#pragma once

// The layout of a matrix on a GPU. One copy serves one sequence, batches and row look-up, on every device.
//
// A matrix is a run of tiles of 8 rows; rows past the end are zero. Along a row, 32 columns are a *block*, the
// unit that one GPU thread decodes; 4 columns are a *quad*, and 4 blocks a *stripe*. Rows are padded with zeros to
// whole stripes. A tile is its format's planes, one after another, and then padding up to a multiple of 128 bytes.
// A plane with an entry for each block is [stripe][row of the tile][block of the stripe], the order in which a
// subgroup's lanes want them. One with an entry for several blocks is [group of those][row of the tile].
//
// The integer codes of a quad c0 c1 c2 c3 occupy the four bytes of a word in the order c0 c2 c1 c3. One mask
// then gives an operand for a packed dot product, and another gives two neighbours as a pair of halves.
//
// These planes are shared. A format's repack function lists its planes, and describes any of its own.
//
//   plane        entry for   entry
//   nibbles      block       16 B  word w: quad 2w in the low nibbles, quad 2w + 1 in the high ones
//   pairs        block        8 B  word h, bits 2j and 2j + 1 of each byte: two bits of quad 4h + j's code
//   bits         block        4 B  bit q of each byte: one bit of quad q's code
//   bytes        block       16 B  word w: the signed codes of quad w of one half of the block
//   neighbours   block       16 B  nibbles in column order, for a codebook that takes two at a time (levels.h)
//   signs        block        4 B  a bit for each column (signs.h)
//   scale        block        2 B  a half
//   K scales     8 blocks    16 B  halves d and dmin; byte 4 + j: scale j | (min j & 3) << 6;
//                                  nibble j of the last word: min j >> 2
//   six bits     8 blocks     8 B  word h: six bits for each of blocks 4h to 4h + 3, and then byte h of a half
//   super-scale  8 blocks     2 B  a half
//   floats       block       16 B  8 halves, 8 bfloats or 4 floats; plane p has the block's p-th 16 bytes

#include <cstdint>

#include "engine/base/integers.h"
#include "engine/quant/format.h"

namespace vkserve {

inline constexpr uint32_t kTileRows = 8;
inline constexpr uint32_t kBlockColumns = 32;
inline constexpr uint32_t kStripeBlocks = 4;
inline constexpr uint32_t kStripeColumns = kStripeBlocks * kBlockColumns;
inline constexpr uint32_t kTileAlignment = 128;  // bytes

inline uint64_t tile_bytes(const Format& format, uint32_t columns) {
    return round_up(kTileRows * format.row_bytes(round_up(columns, kStripeColumns)), kTileAlignment);
}

}  // namespace vkserve
