#pragma once

// The ops on the paged cache: the rotation that fills it, and attention.

#include <cstdint>
#include <optional>

#include "engine/ops/cache.h"
#include "engine/ops/operands.h"

namespace vkserve::ops {

struct Heads {
    uint32_t query = 0;  // a multiple of `kv`; query head h reads KV head h / (query / kv)
    uint32_t kv = 0;
    uint32_t size = 0;  // even, at most kMaxHeadSize
};
inline constexpr uint32_t kMaxHeadSize = 512;

/// Where a row stands in its sequence. Position p is in page `page_lists[first_page + p / kPageTokens]`.
struct RowPlace {
    uint32_t position;
    uint32_t first_page;
};

/// One layer's cache, and the way into it for the rows of an op. Cells that no row has written hold anything.
struct PagedKv {
    Region keys;        // [pages][heads.kv] slabs (see CacheLayout), aligned to 16 bytes
    Region values;      // the same
    Region places;      // RowPlace [rows]
    Region page_lists;  // u32 []
    CacheTypes types;
};

enum class RopePairs : uint8_t {
    kAdjacent,  // pair i is (2i, 2i + 1)
    kHalves,    // pair i is (i, i + pairs)
};

/// Normalises (optionally) and rotates the query and key heads, and appends keys and values to the cache.
/// Dimensions past the rotated pairs pass unchanged, so without frequencies nothing turns.
///
/// With `heads.kv` 0 there are only queries, for a layer that reads another's cache. Of `cache`, such an op uses only
/// the places and the types. It cannot be an Attention::rotation.
///
/// Every variant of RoPE is a table of frequencies. With several axes (time, height, width), a pair has its frequency
/// on the axis that it follows and 0 on the others. Qwen2-VL gives each axis a section of consecutive pairs, Qwen3-VL
/// deals the pairs out in turn, and in their vision encoders each of two sections starts from the highest frequency.
///
/// Before a quantized cache, heads also go through Hadamard, in blocks of hadamard_block(). Queries do when keys do,
/// which keeps the scores. Attention over such values gives transformed output, which a Hadamard op must restore.
struct RotateAndCache {
    Heads heads;
    std::optional<RmsNorm> query_norm;  // over each head; present together with key_norm, if there are keys
    std::optional<RmsNorm> key_norm;
    RopePairs pairing = RopePairs::kAdjacent;
    // u32 [axes][pairs]: each pair's rotation per step along each axis, in 2^-32 turns. The angle is the wrapping sum
    // of their products with the row's coordinates, so it needs no range reduction and is the same on every device.
    Region frequencies;
    float magnitude = 1;  // multiplies the rotated pairs (YaRN)
    Region qkv;           // [rows][heads.query + 2 * heads.kv][heads.size]
    Region queries;       // out: [rows][heads.query][heads.size]
    PagedKv cache;
    uint32_t rows = 0;
    uint32_t axes = 1;   // at most kMaxRopeAxes
    Region coordinates;  // u32 [rows][axes]; empty: there is one axis, and the position in the cache is along it

    [[nodiscard]] uint32_t pairs() const { return static_cast<uint32_t>(frequencies.bytes / sizeof(uint32_t) / axes); }
};
inline constexpr uint32_t kMaxRopeAxes = 4;

/// Rows that hold consecutive positions of one sequence.
struct RowRun {
    uint32_t first_row;
    uint32_t rows;
};

/// Each row mixes the values at the positions of its sequence that it sees, by the soft-max of their scores.
/// A step gives its runs of one row to one such op and its longer runs to another, as they need different grids.
struct Attention {
    Heads heads;
    float scale = 1;    // multiplies the scores
    bool fused = true;  // false: scores, soft-max and mixing are separate passes over a score matrix
    Region queries;     // [rows][heads.query][heads.size]
    PagedKv cache;
    Region runs;  // RowRun [run_count], covering the rows
    Region out;   // [rows][heads.query][heads.size]
    uint32_t rows = 0;
    uint32_t run_count = 0;
    uint32_t max_run = 0;      // no run has more rows
    uint32_t max_context = 0;  // every position is below this
    // Runs first. It has this op's heads, rows, queries and cache, and the queries may hold anything afterwards.
    // The runs must then be of different sequences.
    std::optional<RotateAndCache> rotation;
    bool causal = true;  // a row sees positions up to its own; otherwise, up to the last of its run
    // Unless 0, a row sees only positions that are less than this far from its own, on either side. Pages that no row
    // sees are not read, and nor are their entries in the page lists. At most kMaxWindow.
    uint32_t window = 0;
    float soft_cap = 0;  // unless 0, a scaled score becomes soft_cap * tanh(score / soft_cap)
    Region sinks;        // [heads.query], or empty: one more score in a head's soft-max, uncapped, whose value is 0
};
inline constexpr uint32_t kMaxWindow = 1U << 30;

/// These fail, with the cause, unless the heads and the settings are as described above. Every executor calls them.
void check(const RotateAndCache& op);
void check(const Attention& op);

// The rest take regions of the host.

struct PositionRange {
    uint32_t first;
    uint32_t end;
};
PositionRange seen_by(const Attention& op, uint32_t row);

/// The angle of one pair of a row's heads, in 2^-32 turns.
uint32_t angle_of(const RotateAndCache& op, uint32_t row, uint32_t pair);

/// The reference, for the query heads of one row that read one KV head.
void reference_attend(const Attention& op, uint32_t row, uint32_t kv_head);

}  // namespace vkserve::ops
