#include "engine/gpu/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

// The rules here count a device's cores, and take each to hold from 32 light subgroups to 8 heavy ones. Their
// constants are from sweeps on an H100.
constexpr uint32_t kSchedulers = 4;  // subgroups that a core runs side by side
constexpr uint32_t kMostPasses = 20;
constexpr uint32_t kFewTokens = 8;  // these leave a subgroup of the matrix product light

uint32_t most_subgroups(const vk::Snapshot& device) { return device.limits.threads / device.features.subgroup_size; }

/// A software driver compiles slowly and gains nothing from large tiles, so it gets one small tiling for all sizes.
bool is_software(const vk::Snapshot& device) { return device.kind == vk::DeviceKind::kSoftware; }

/// The shared memory that a product's tiling may use. Its segments share the tiling, and any may have a codebook.
uint32_t room(const vk::Snapshot& device) { return device.limits.shared_bytes - kMostCodebookBytes; }

/// Halves the subgroups until the device can hold a workgroup. `sizes` are what shared_bytes() takes before the tiling.
template <typename Tiling>
std::optional<Tiling> shrunk_to_fit(const vk::Snapshot& device, Tiling tiling, const auto&... sizes) {
    for (; tiling.subgroups > 0; tiling.subgroups /= 2) {
        const bool fits = shared_bytes(sizes..., tiling) <= device.limits.shared_bytes;
        if (fits && tiling.subgroups <= most_subgroups(device)) return tiling;
    }
    return std::nullopt;
}

/// The number, at most `most`, that takes `steps` most evenly in the fewest turns.
uint32_t even_share(uint32_t steps, uint32_t most) { return ceil_div(steps, ceil_div(steps, most)); }

/// Of the kernels with integer dot products, for a subgroup alone.
uint32_t steps_along(const vk::Snapshot& device, uint32_t columns) {
    return ceil_div(columns, kBlockColumns * device.features.subgroup_size / kTileRows);
}

uint32_t bits_of_a_weight(const Format& format) { return static_cast<uint32_t>(format.row_bytes(256) / 32); }

/// What decides the tiling of the one-row product.
struct RowWork {
    uint32_t tokens;
    uint32_t steps;
    uint32_t tiles;
    uint32_t tiles_per_core;
    uint32_t bits;  // of a weight; wide ones fill the registers
    uint32_t most_subgroups;

    [[nodiscard]] bool is_tall() const { return tiles_per_core > 6; }
    [[nodiscard]] uint32_t even_subgroups(uint32_t wanted) const {
        return even_share(steps, std::min(wanted, most_subgroups));
    }
};

RowWork row_work(const vk::Snapshot& device, const ProductSize& size) {
    const uint32_t tiles = ceil_div(size.weight_rows(), kTileRows);
    const uint32_t widest = shared_bytes(kOneRowTokens, {.subgroups = 1, .tiles = 4, .passes = 1});
    return {.tokens = std::min(size.tokens, kOneRowTokens),
            .steps = steps_along(device, size.columns),
            .tiles = tiles,
            .tiles_per_core = ceil_div(tiles, device.cores),
            .bits = bits_of_a_weight(*size.format),
            .most_subgroups = std::min(most_subgroups(device), room(device) / widest)};
}

/// A workgroup keeps a whole row's activations. As many as are resident at once share out the tiles.
OneRowTiling tiling_in_passes(const vk::Snapshot& device, const RowWork& work) {
    OneRowTiling tiling{.subgroups = work.even_subgroups(work.most_subgroups),
                        .tiles = work.tokens == 1 ? 2U : 1U,
                        .passes = kMostPasses};
    while (tiling.passes > 1 && shared_bytes(work.tokens, tiling) > room(device)) --tiling.passes;
    const uint32_t resident = device.cores * (work.most_subgroups / tiling.subgroups);
    tiling.passes = even_share(ceil_div(work.tiles, tiling.tiles * resident), tiling.passes);
    return tiling;
}

/// A workgroup takes a few tiles from their first column to their last.
OneRowTiling tiling_along_rows(const RowWork& work, bool gated) {
    const auto tiling = [&](uint32_t subgroups, uint32_t tiles) {
        return OneRowTiling{.subgroups = work.even_subgroups(subgroups), .tiles = tiles, .passes = 1};
    };
    const uint32_t each = work.tiles_per_core;
    if (work.bits >= 8) return each == 1 && !gated ? tiling(20, 1) : tiling(16, 2);  // the first suits a router
    if (work.is_tall()) return tiling(8, work.bits <= 4 ? 4 : 2);
    if (work.tokens > 1) return tiling(16, work.bits <= 4 && each > 2 ? 4 : 2);
    // Pairs of tiles would leave some cores a workgroup more than others.
    if (each > 2 && each % 2 == 1 && !gated) return tiling(24, each);
    return tiling(each <= 2 ? 32 : 16, 2);
}

/// The busiest core decides. It runs its subgroups in *turns*, one on each scheduler, and fewer than three turns leave
/// it waiting for memory. Finer shares even the cores out, but stage the activations and add up the sums more often.
BatchTiling fastest_batch_tiling(const vk::Snapshot& device, const ProductSize& size) {
    constexpr uint32_t kMostTokens = 16;
    constexpr uint32_t kMostSplitTurns = 8;  // with more, the cores are even enough
    const kernels::Form form = form_for(*size.format);
    const uint32_t tokens = std::clamp(tiling_tokens(size.tokens), 4U, kMostTokens);
    const uint32_t token_tiles = ceil_div(tiling_tokens(size.tokens), tokens);
    const uint32_t steps = steps_along(device, size.columns);
    BatchTiling fastest{};
    double least = std::numeric_limits<double>::infinity();
    for (uint32_t tiles = form == kernels::kPaired ? 4 : 2; tiles >= 2; tiles /= 2) {  // four pay in that form alone
        const uint32_t teams = ceil_div(size.weight_rows(), tiles * kTileRows);
        // Eight shares of the most tokens fill a core's shared memory.
        const uint32_t most_split = tokens == kMostTokens && teams * token_tiles > device.cores ? 4 : 8;
        for (uint32_t split = 1; split <= std::min(steps, most_split); split *= 2) {
            // Floats take the longest to stage, so two teams share that.
            const uint32_t subgroups = form == kernels::kFloats && split == 4 ? 8 : std::max(split, kSchedulers);
            const uint32_t workgroups = ceil_div(teams, subgroups / split) * token_tiles;
            const uint32_t turns = ceil_div(workgroups, device.cores) * subgroups / kSchedulers;
            const double time = std::max<double>(turns, 2.25) * (ceil_div(steps, split) + 1.5) * (tiles + 1);
            if (time >= least || (split > 1 && turns > kMostSplitTurns)) continue;
            least = time;
            fastest = {subgroups, split, tiles, tokens};
        }
    }
    return fastest;
}

/// A *team* is the subgroups that share out the columns of the same outputs and tokens.
struct MatrixWork {
    uint32_t teams;  // for each tile of tokens
    uint32_t steps;
    uint32_t tokens;
    uint32_t token_tiles;
};

/// The matrices of outputs that a subgroup takes. Two share their loads of activations, which counts for more with more
/// tokens, but leave half as many teams to spread over the cores.
uint32_t output_matrices(const vk::Snapshot& device, uint32_t matrices, uint32_t tokens) {
    if (tokens <= kFewTokens) return matrices <= 32 * device.cores ? 1 : 2;
    return tokens <= 2 * kFewTokens && 2 * matrices <= 3 * device.cores ? 1 : 2;
}

/// With one matrix of tokens the product waits for memory. So split until the cores hold all the subgroups they can.
/// They hold fewer with more tokens, and where those come in only a few rounds, short ones end more evenly.
void split_for_bandwidth(const vk::Snapshot& device, const MatrixWork& work, MatrixTiling& tiling) {
    const bool heavier = work.tokens > kFewTokens;
    const uint32_t each_core = heavier ? 16 : (tiling.a_tiles == 1 ? 32 : 28);
    const uint32_t filling = each_core * device.cores / work.teams;
    const uint32_t wanted = std::max(filling, heavier && filling > 0 ? kSchedulers : 1);
    tiling.split = std::bit_floor(std::min({wanted, work.steps, 16U}));
    tiling.subgroups = std::max(tiling.split, kSchedulers);
}

/// With more it waits for arithmetic, and the busiest core decides. A finer split evens the cores out, but every
/// subgroup has an epilogue to run, and one that is alone on its scheduler leaves it half idle.
void split_for_arithmetic(const vk::Snapshot& device, const MatrixWork& work, MatrixTiling& tiling) {
    double least = std::numeric_limits<double>::infinity();
    for (uint32_t split = 1; split <= std::min(work.steps, 8U); split *= 2) {
        // Two teams in a workgroup share their loads of activations.
        const uint32_t subgroups = split == 4 && work.token_tiles > 1 ? 8 : std::max(split, kSchedulers);
        const uint32_t workgroups = ceil_div(work.teams, subgroups / split) * work.token_tiles;
        const uint32_t turns = ceil_div(workgroups, device.cores) * subgroups / kSchedulers;
        const bool alone = tiling.b_tiles > 2 ? turns % 2 == 1 : turns == 1;
        const double time = (turns + (alone ? 0.6 : 0)) * (ceil_div(work.steps, split) + tiling.b_tiles / 2.0);
        if (time >= least) continue;
        least = time;
        tiling.split = split;
        tiling.subgroups = subgroups;
    }
}

/// See shaders/matmul/slabs.glsl.
bool fits(const vk::Snapshot& device, const Ladder& ladder, const MatrixTiling& tiling, uint32_t more_bytes = 0) {
    const vk::MatrixShape shape = ladder.matrix_products[tiling.shape].shape;
    const uint32_t matrices = tiling.turns > 1 ? tiling.subgroups / tiling.split * tiling.a_tiles * tiling.b_tiles : 0;
    const uint32_t totals = matrices * round_up(shape.m * shape.n, 4 * device.features.subgroup_size) * 4;
    const uint32_t bytes = std::max(shared_bytes(shape, tiling), totals) + more_bytes;
    return tiling.subgroups <= most_subgroups(device) && bytes <= room(device);
}

MatrixTiling fastest_tiling(const vk::Snapshot& device, const Ladder& ladder, const ProductSize& size) {
    if (is_software(device)) return plain_tiling(2, size.gated);

    const uint32_t tokens = tiling_tokens(size.tokens);
    const auto narrowest = static_cast<uint32_t>(ladder.matrix_products.size()) - 1;
    MatrixTiling tiling{.shape = tokens <= ladder.matrix_products[narrowest].shape.n ? narrowest : 0};
    const Fragments& fragments = ladder.matrix_products[tiling.shape];
    const vk::MatrixShape shape = fragments.shape;

    // Four matrices of tokens leave a few registers to spare. Five do not, but beat two tiles of three.
    const uint32_t token_tiles = tokens <= 5 * shape.n ? 1 : ceil_div(tokens, 4 * shape.n);
    tiling.b_tiles = ceil_div(tokens, token_tiles * shape.n);
    const uint32_t row_matrices = ceil_div(size.weight_rows(), shape.m);
    tiling.a_tiles = size.gated ? 2 : output_matrices(device, row_matrices, tokens);
    const MatrixWork work{ceil_div(row_matrices, tiling.a_tiles),
                          ceil_div(size.columns, fragments.slots() * kBlockColumns), tokens, token_tiles};
    (tiling.b_tiles == 1 ? split_for_bandwidth : split_for_arithmetic)(device, work, tiling);

    while (!fits(device, ladder, tiling)) tiling.subgroups /= 2;
    tiling.split = std::min(tiling.split, tiling.subgroups);
    return tiling;
}

/// For a deterministic ladder, which has no other kernel for it.
MatrixTiling one_token_tiling(const vk::Snapshot& device, const Ladder& ladder, ProductSize size) {
    constexpr uint32_t kSubgroups = 8;  // they share the narrowing; more parts than this only slow batches down
    size.tokens = 1;
    MatrixTiling tiling = fastest_tiling(device, ladder, size);
    tiling.split = is_software(device) ? tiling.subgroups : std::min(tiling.split, kSubgroups);
    MatrixTiling wider = tiling;
    wider.subgroups = kSubgroups;
    if (fits(device, ladder, wider)) tiling = wider;

    // The token's floats must fit the registers, and its halves and the notes on them the shared memory.
    const uint32_t lanes = device.features.subgroup_size;
    const uint32_t columns = round_up(size.columns, ladder.matrix_products.front().slots() * kBlockColumns);
    const uint32_t notes = round_up(tiling.subgroups + ceil_div(columns, 8 * lanes), 4U);
    tiling.narrows = columns <= 64 * tiling.subgroups * lanes && fits(device, ladder, tiling, 2 * columns + 4 * notes);
    return tiling;
}

/// The nearest tiling that has this many parts. Those that it does not run side by side, it takes in turns.
MatrixTiling with_parts(const vk::Snapshot& device, const Ladder& ladder, MatrixTiling tiling, uint32_t parts,
                        uint32_t more_bytes = 0) {
    for (;; tiling.subgroups /= 2) {
        tiling.split = std::min({tiling.split, parts, tiling.subgroups});
        tiling.turns = parts / tiling.split;
        if (fits(device, ladder, tiling, more_bytes)) return tiling;
        if (tiling.subgroups > 1) continue;
        tiling.b_tiles = 1;
        return tiling;
    }
}

constexpr double kSlotsOfADecode = 32;  // multiplying by this many takes as long as loading and decoding the weights
constexpr uint32_t kMostTeamTiles = 4;  // the last strains the registers, and pays only for a costly decoder
constexpr uint32_t kMostUnsplitSteps = 20;  // with more, the last workgroups leave the other cores waiting too long
constexpr uint32_t kRosterBytes = 8 * kMostTeamTiles * 16;  // see shaders/experts/matrix.comp

/// An expert with s slots has about s / size + 1 / 2 teams, each of which takes size + kSlotsOfADecode. The least of
/// that product gives the size. A layer's products share their teams, unless only some have a codebook.
MatrixTiling fastest_expert_tiling(const vk::Snapshot& device, const Ladder& ladder, const ExpertsSize& size) {
    if (is_software(device)) return plain_tiling(2, false);

    const uint32_t slots = tiling_tokens(size.tokens) * size.used;
    const uint32_t busy = std::min(slots, size.experts);
    const double team_size = std::sqrt(2 * kSlotsOfADecode * slots / busy);
    const auto narrowest = static_cast<uint32_t>(ladder.matrix_products.size()) - 1;
    MatrixTiling tiling{.shape = team_size < 1.5 * ladder.matrix_products[narrowest].shape.n ? narrowest : 0,
                        .a_tiles = 2};
    const Fragments& fragments = ladder.matrix_products[tiling.shape];
    const vk::MatrixShape shape = fragments.shape;
    const uint32_t most_tiles = size.has_codebook ? kMostTeamTiles : kMostTeamTiles - 1;
    tiling.b_tiles = std::clamp(static_cast<uint32_t>(std::lround(team_size / shape.n)), 1U, most_tiles);

    // Split until the cores are full of light subgroups, or have two rounds of heavy ones.
    const uint32_t teams = std::max(busy, slots / (tiling.b_tiles * shape.n) + busy / 2);
    const uint32_t unsplit = teams * ceil_div(size.outputs, tiling.a_tiles * shape.m);
    const uint32_t wanted = (tiling.b_tiles == 1 ? 48 : 16) * device.cores;
    const uint32_t steps = ceil_div(size.columns, fragments.slots() * kBlockColumns);
    tiling.split =
        std::bit_floor(std::clamp(wanted / unsplit, steps > kMostUnsplitSteps ? 2U : 1U, std::min(steps, 8U)));
    tiling.subgroups = std::max(tiling.split, kSchedulers);

    while (!fits(device, ladder, tiling, kRosterBytes)) tiling.subgroups /= 2;
    tiling.split = std::min(tiling.split, tiling.subgroups);
    return tiling;
}

}  // namespace

uint32_t tiling_tokens(uint32_t tokens) {
    return tokens <= 16 ? std::bit_ceil(tokens) : round_up(tokens, tokens <= 256 ? 16U : 64U);
}

OneRowTiling one_row_tiling(const vk::Snapshot& device, const ProductSize& size) {
    const RowWork work = row_work(device, size);
    if (is_software(device)) return {.subgroups = work.even_subgroups(16), .tiles = 2, .passes = 1};
    // With narrow weights and a quarter fewer subgroups, the registers hold the activations of two rounds.
    const bool two_rounds = work.is_tall() && work.tokens == 1 && work.bits <= 4;
    const bool spans = work.steps <= (two_rounds ? 2 * work.most_subgroups * 3 / 4 : work.most_subgroups);
    if (spans && work.bits < 8 && (work.tokens == 1 || !size.gated)) return tiling_in_passes(device, work);
    return tiling_along_rows(work, size.gated);
}

kernels::Form form_for(const Format& format) {
    if (&format == &formats::q4_0 || &format == &formats::q4_1 || &format == &formats::q4_k) return kernels::kPaired;
    return format.quantized() ? kernels::kWide : kernels::kFloats;
}

BatchTiling batch_tiling(const vk::Snapshot& device, const ProductSize& size) {
    BatchTiling tiling{.subgroups = 4, .split = 2, .tiles = 2, .tokens = 4};
    if (!is_software(device)) tiling = fastest_batch_tiling(device, size);
    tiling.subgroups = std::min(tiling.subgroups, std::bit_floor(most_subgroups(device)));
    tiling.split = std::min(tiling.split, tiling.subgroups);
    while (shared_bytes(device.features.subgroup_size, *size.format, tiling) > room(device)) {
        if (tiling.tokens > 8 || tiling.split == 1) {
            tiling.tokens /= 2;
        } else {
            tiling.split /= 2;
        }
    }
    return tiling;
}

// The slots together have many tiles, so this is what one_row_tiling() gives a large matrix.
CrewTiling expert_tiling(const vk::Snapshot& device, const Format& format, uint32_t columns) {
    const uint32_t steps = steps_along(device, columns);
    const bool narrow = bits_of_a_weight(format) <= 4 && !is_software(device);
    return {.split = even_share(steps, std::min(8U, most_subgroups(device))), .tiles = narrow ? 4U : 2U};
}

// One row's down projection gives each core a workgroup, if four tiles are enough for that.
std::optional<BlockTiling> block_tiling(const vk::Snapshot& device, const ops::ExpertBlock& op) {
    if (op.used > std::min(most_subgroups(device), 32U)) return std::nullopt;
    const uint32_t most = std::max(std::min(most_subgroups(device), 16U) / op.used, 1U);
    const uint32_t steps = steps_along(device, op.hidden_width());
    const bool wide = bits_of_a_weight(*op.down.matrix.format) >= 8 || is_software(device);
    const uint32_t tiles = std::min(ceil_div(op.width(), kTileRows * device.cores), wide ? 2U : 4U);
    return BlockTiling{expert_tiling(device, *op.gate.matrix.format, op.width()), {even_share(steps, most), tiles}};
}

MatrixTiling matrix_tiling(const vk::Snapshot& device, const Ladder& ladder, const ProductSize& size) {
    if (!ladder.deterministic) return fastest_tiling(device, ladder, size);
    // One token decides the parts, as it needs the most side by side. More tokens take them in turns.
    const MatrixTiling single = one_token_tiling(device, ladder, size);
    if (size.tokens == 1) return single;
    return with_parts(device, ladder, fastest_tiling(device, ladder, size), single.parts());
}

MatrixTiling expert_matrix_tiling(const vk::Snapshot& device, const Ladder& ladder, const ExpertsSize& size) {
    const MatrixTiling fastest = fastest_expert_tiling(device, ladder, size);
    if (!ladder.deterministic) return fastest;
    ExpertsSize single = size;
    single.tokens = 1;
    return with_parts(device, ladder, fastest, fastest_expert_tiling(device, ladder, single).parts(), kRosterBytes);
}

MatrixTiling plain_tiling(uint32_t parts, bool gated) {
    const uint32_t split = std::min(parts, 2U);
    return {.subgroups = 2 * split, .split = split, .a_tiles = gated ? 2U : 1U, .b_tiles = 1, .turns = parts / split};
}

// Two vectors for a lane halve what the shuffles and the soft-max cost. Their registers leave a core about eight
// subgroups, which make one workgroup only if the positions are too few to give every core one.
std::optional<SubgroupAttentionTiling> subgroup_attention_tiling(const vk::Snapshot& device, const ops::Attention& op) {
    constexpr uint32_t kMostVectors = 8;  // in a lane's registers: of queries, and as many of mixes, keys and values
    constexpr uint32_t kFewRows = 16;
    const ops::Heads heads = op.heads;
    const bool software = is_software(device);
    const uint32_t vectors = ceil_div(heads.size, 8U);
    const uint32_t sharers =
        std::min(std::bit_ceil(ceil_div(vectors, software ? 1U : 2U)), device.features.subgroup_size);
    const uint32_t own = ceil_div(vectors, sharers);
    if (heads.size % 8 != 0 || own > kMostVectors) return std::nullopt;
    const uint32_t unrolled = std::min(kMostVectors / own, software ? 2U : 4U);
    const uint64_t most_workgroups = uint64_t{op.rows} * heads.kv * ceil_div(op.max_context, kShortestSplit);
    const bool few = op.max_run == 1 && most_workgroups <= device.cores && !software;
    const SubgroupAttentionTiling wanted{.subgroups = few ? 2 * kSchedulers : kSchedulers,
                                         .heads = even_share(heads.query / heads.kv, unrolled),
                                         .sharers = sharers,
                                         .positions = software ? ceil_div(2U, own) : unrolled,
                                         .workgroups = software ? 32 : 2 * device.cores};
    std::optional tiling = shrunk_to_fit(device, wanted, heads.size);
    if (!tiling) return std::nullopt;
    const uint32_t sharing = op.max_run > kFewRows ? 1 : tiling->subgroups;
    tiling->split = software ? std::min(tiling->subgroups, 2U) : sharing;
    return tiling;
}

std::optional<AttentionTiling> attention_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads) {
    AttentionTiling tiling{.subgroups = 4, .keys = heads.size <= 128 ? 48U : 32U, .workgroups = 2 * device.cores};
    if (is_software(device)) tiling = {.subgroups = 4, .keys = 16, .workgroups = 32};
    if (heads.size % 8 != 0) return std::nullopt;
    if (shared_bytes(shape, heads.size, tiling) > device.limits.shared_bytes) tiling.keys = std::min(tiling.keys, 32U);
    return shrunk_to_fit(device, tiling, shape, heads.size);
}

std::optional<DecodeTiling> decode_tiling(const vk::Snapshot& device, vk::MatrixShape shape, ops::Heads heads,
                                          uint32_t rows) {
    const uint32_t lanes = device.features.subgroup_size;
    if (heads.size % 16 != 0 || lanes < shape.n || lanes > 8 * shape.n) return std::nullopt;
    const bool few = std::bit_ceil(rows) * heads.kv <= device.cores;
    DecodeTiling tiling{.subgroups = few ? 8U : 4U, .workgroups = ceil_div(device.cores * 9, 10U)};
    if (is_software(device)) tiling = {.subgroups = 2, .workgroups = 32};
    return shrunk_to_fit(device, tiling, shape, heads);
}

// With 32 rows, 32 columns and 128 threads, a load of 16 bytes from shared memory feeds 8 or more multiply-adds. Chunks
// and their further dispatch catch up with the scan at 64 rows. A software driver takes them far sooner, so that the
// short prompts of tests reach them.
std::optional<DeltaTiling> delta_tiling(const vk::Snapshot& device, uint32_t head_size) {
    for (const uint32_t columns : {32U, 16U}) {
        const DeltaTiling tiling{
            .chunk_rows = 32, .columns = columns, .threads = 4 * columns, .least_rows = is_software(device) ? 4U : 64U};
        if (can_take(device, head_size, tiling)) return tiling;
    }
    return std::nullopt;
}

std::optional<uint32_t> delta_step_threads(const vk::Snapshot& device, uint32_t head_size) {
    constexpr uint32_t kOwnKeys = 16;  // a thread keeps four values of each in its registers
    const uint32_t parts = std::max(ceil_div(head_size, kOwnKeys), 4U);
    const uint32_t threads = parts * head_size / 4;
    const bool fits = 16 * (2 * threads + parts + head_size) <= device.limits.shared_bytes;
    return fits && threads <= device.limits.threads ? std::optional(threads) : std::nullopt;
}

// A chunk of at most half a head also keeps the op's scratch memory within the size of its input.
bool can_take(const vk::Snapshot& device, uint32_t head_size, const DeltaTiling& tiling) {
    const auto [rows, columns, threads, least_rows] = tiling;
    const auto divides = [](uint32_t part, uint32_t whole) { return part > 0 && whole % part == 0; };
    if ((rows != 16 && rows != 32) || !std::has_single_bit(head_size) || 2 * rows > head_size) return false;
    if (columns % 4 != 0 || !divides(columns, head_size) || !divides(columns / 4, threads)) return false;
    const uint32_t lanes = threads / (columns / 4);
    if (!divides(lanes, rows) || !divides(lanes, head_size / 4) || !divides(threads, rows * rows / 2)) return false;
    const uint32_t slab = 2 * rows * (rows + 4);  // in floats, as are the next two
    const uint32_t carrying = (head_size + rows) * columns;
    const uint32_t solving = 2 * rows * rows + 2 * kernels::kBaselineThreads + 4;
    return threads <= device.limits.threads && 4 * (slab + std::max(carrying, solving)) <= device.limits.shared_bytes;
}

uint32_t shared_bytes(vk::MatrixShape shape, ops::Heads heads, const DecodeTiling& tiling) {
    const uint32_t slab = shape.n > 8 ? shape.n * (4 * heads.size + 16) : kPageTokens * (2 * heads.size + 16);
    const uint32_t scores = shape.n * ((4 * kPageTokens + 16) + (2 * kPageTokens + 16) + 8);
    const uint32_t queries = std::min(heads.query / heads.kv, shape.n);
    const uint32_t squares = (queries + 2) * 32;  // for the heads' norms
    return tiling.subgroups * (slab + scores) + (queries + 1) * heads.size * 4 + squares + 16;
}

uint32_t shared_bytes(uint32_t tokens, const OneRowTiling& tiling) {
    return tiling.subgroups * tokens * (tiling.passes * tiling.tiles * kTileRows + 1) * 4;
}

uint32_t shared_bytes(uint32_t lanes, const Format& format, const BatchTiling& tiling) {
    const uint32_t staged = tiling.split * lanes / kTileRows * block_bytes(form_for(format));
    return tiling.tokens * std::max(staged, tiling.subgroups * kTileRows * 16);
}

uint32_t shared_bytes(uint32_t head_size, const SubgroupAttentionTiling& tiling) {
    return tiling.subgroups * tiling.heads * (head_size + 2) * 4;
}

uint32_t shared_bytes(vk::MatrixShape shape, const MatrixTiling& tiling) {
    return tiling.subgroups * shape.n * (tiling.a_tiles * shape.m + 4) * 4;
}

uint32_t shared_bytes(vk::MatrixShape shape, uint32_t head_size, const AttentionTiling& tiling) {
    const uint32_t staged = 2 * tiling.keys * (2 * round_up(head_size, 16) + 16);
    return staged + tiling.subgroups * shape.m * (std::max(2 * tiling.keys, 4 * shape.n) + 16 + 8);
}

}  // namespace vkserve::gpu
