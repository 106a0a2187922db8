// Cases for the ops on the paged cache: RotateAndCache and Attention.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/base/half.h"
#include "engine/base/integers.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/reference.h"

namespace vkserve::ops {
namespace {

constexpr float kSaturatingGain = 2e4F;

/// Gives each run a sequence of its own, on shuffled pages. Entries of the lists that no row needs name page 0,
/// which no sequence owns.
struct Pages {
    /// With `history`, a sequence also has the pages before its run.
    Pages(const Heads& of_heads, const std::vector<RunShape>& shapes, bool history, Random& random) : heads(of_heads) {
        std::vector<uint32_t> needed;  // indices of the lists
        for (const RunShape& shape : shapes) {
            const auto first_page = static_cast<uint32_t>(lists.size() + 1);
            const uint32_t pages = ceil_div(shape.first_position + shape.rows, kPageTokens);
            for (uint32_t i = history ? 0 : shape.first_position / kPageTokens; i < pages; ++i) {
                needed.push_back(first_page + i);
            }
            lists.resize(first_page + pages + 1);
            runs.push_back({rows(), shape.rows});
            for (uint32_t r = 0; r < shape.rows; ++r) places.push_back({shape.first_position + r, first_page});
        }
        const std::vector<uint32_t> order = random.permutation(needed.size() + 2);
        for (size_t i = 0; i < needed.size(); ++i) lists[needed[i]] = 1 + order[i];
        cells = (1 + order.size()) * heads.kv * kPageTokens;
    }

    [[nodiscard]] uint32_t rows() const { return static_cast<uint32_t>(places.size()); }

    [[nodiscard]] size_t cell(uint32_t row, uint32_t head, uint32_t position) const {
        const size_t page = lists[places[row].first_page + position / kPageTokens];
        return (page * heads.kv + head) * kPageTokens + position % kPageTokens;
    }

    /// Keys or values that are NaN throughout, in any type.
    [[nodiscard]] std::vector<uint16_t> poison(CacheType type) const {
        std::vector<uint16_t> cache(cells * CacheLayout{type, heads.size}.cell_bytes() / sizeof(kPoison), kPoison);
        return cache;
    }

    /// Keys or values: `next()` in the cells that the sequences have reached, and poison in the others.
    [[nodiscard]] std::vector<uint16_t> fill(CacheType type, const std::function<float()>& next) const {
        std::vector<uint16_t> cache = poison(type);
        std::vector<float> values(heads.size);
        for (const RowRun& run : runs) {
            const uint32_t last = run.first_row + run.rows - 1;
            for (uint32_t position = 0; position <= places[last].position; ++position) {
                for (uint32_t head = 0; head < heads.kv; ++head) {
                    std::ranges::generate(values, next);
                    CacheLayout{type, heads.size}.encode(values, std::as_writable_bytes(std::span(cache)),
                                                         cell(last, head, position));
                }
            }
        }
        return cache;
    }

    Heads heads;
    std::vector<RowRun> runs;
    std::vector<RowPlace> places;
    std::vector<uint32_t> lists;
    size_t cells = 0;  // in the keys, and in the values
};

std::string describe(const Heads& heads, const std::vector<RunShape>& runs, CacheTypes types) {
    std::string name = fmt::format("{}/{} heads of {}, rows", heads.query, heads.kv, heads.size);
    for (const RunShape& run : runs) name += fmt::format(" {}@{}", run.rows, run.first_position);
    if (types != CacheTypes{}) name += fmt::format(", {} and {}", name_of(types.keys), name_of(types.values));
    return name;
}

/// Without its cache.
RotateAndCache make_rotation(const RotationShape& shape, const Pages& pages, float deviation, Trial& trial,
                             Random& random) {
    const Heads& heads = shape.heads;
    std::vector<uint32_t> frequencies(shape.pairs > 0 ? shape.pairs : heads.size / 2);
    for (size_t i = 0; i < frequencies.size(); ++i) {
        const double radians = std::pow(1e4, -static_cast<double>(i) / static_cast<double>(frequencies.size()));
        frequencies[i] = static_cast<uint32_t>(radians / (2 * std::numbers::pi) * 0x1p32);
    }
    std::vector<float> qkv =
        random.normals(size_t{pages.rows()} * (heads.query + 2 * heads.kv) * heads.size, deviation);
    if (shape.saturating) {
        for (float& x : qkv) x *= kSaturatingGain;
        // In the last row's last key and last value. A clamp would turn it into a number.
        qkv.back() = qkv[qkv.size() - 1 - heads.kv * heads.size] = std::numeric_limits<float>::quiet_NaN();
        qkv[qkv.size() / pages.rows() - 2] = -std::numeric_limits<float>::infinity();  // in the first row's last value
    }
    const auto norm = [&]() -> std::optional<RmsNorm> {
        if (!shape.head_norms) return std::nullopt;
        return RmsNorm{trial.input(random.normals(heads.size, 0.25F, 1)), 0.5F};  // large enough to show
    };
    return {
        .heads = heads,
        .query_norm = norm(),
        .key_norm = norm(),
        .pairing = shape.pairing,
        .frequencies = trial.input(frequencies),
        .magnitude = shape.magnitude,
        .qkv = trial.input(qkv),
        .queries = trial.output(size_t{pages.rows()} * heads.query * heads.size),
        .rows = pages.rows(),
    };
}

RotateAndCache make_op(const RotationShape& shape, Trial& trial, Random& random) {
    const Pages pages(shape.heads, shape.runs, false, random);
    RotateAndCache op = make_rotation(shape, pages, 3, trial, random);
    op.cache = {trial.updated(pages.poison(shape.types.keys)), trial.updated(pages.poison(shape.types.values)),
                trial.input(pages.places), trial.input(pages.lists), shape.types};
    return op;
}

/// All the cells of a cache.
std::vector<float> decode(const CacheLayout& layout, const std::vector<uint16_t>& cache) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(cache));
    const size_t cells = bytes.size() / layout.cell_bytes();
    std::vector<float> values(cells * layout.head_size);
    for (size_t cell = 0; cell < cells; ++cell) {
        layout.decode(bytes, cell, std::span(values).subspan(cell * layout.head_size, layout.head_size));
    }
    return values;
}

/// Whether the last bits of a block's values decide which sign has the largest magnitude, and so the scale of Q4_0.
bool extremes_tie(std::span<const float> block) {
    const auto [least, most] = std::ranges::minmax(block);
    return std::abs(least + most) < 0.01F * most && most < kMaxQuantized;
}

/// A value halfway between two of a coarse type's steps may go either way. So this leaves, as the difference from
/// `expected`, only how much further from the `fine` value the actual one is, or how much nearer.
void forgive_ties(CacheType type, std::span<float> actual, std::span<const float> expected,
                  std::span<const float> fine) {
    for (size_t i = 0; i < actual.size(); ++i) {
        if (!std::isfinite(expected[i]) || !std::isfinite(actual[i])) continue;
        const bool free = type == CacheType::kQ4 && extremes_tie(fine.subspan(i - i % kCacheBlock, kCacheBlock));
        actual[i] = expected[i] + (free ? 0 : std::abs(actual[i] - fine[i]) - std::abs(expected[i] - fine[i]));
    }
}

/// The case's numbers, whatever its name, so that it can be run again with other types.
Op make_repeatable_op(const RotationShape& shape, Trial& trial) {
    Random random(shape.heads.size + shape.heads.query);
    return make_op(shape, trial, random);
}

double rotation_error(const RotationShape& shape, const Trial& actual, const Trial& expected) {
    RotationShape in_halves = shape;
    in_halves.types = {};
    in_halves.saturating = false;  // halves would saturate before the transform
    const std::unique_ptr<Executor> reference = make_reference_executor();
    Trial fine(*reference);
    fine.run(make_repeatable_op(in_halves, fine));

    const uint32_t size = shape.heads.size;
    const auto cache_error = [&](CacheType type, size_t index) {
        std::vector<float> found = decode({type, size}, actual.result<uint16_t>(index));
        const std::vector<float> wanted = decode({type, size}, expected.result<uint16_t>(index));
        if (type != CacheType::kF16) {
            std::vector<float> unrounded = decode({CacheType::kF16, size}, fine.result<uint16_t>(index));
            hadamard(unrounded, hadamard_block(type, size));
            if (shape.saturating) {
                const float limit = quantized(type) ? kMaxQuantized : std::numeric_limits<float>::max();
                for (float& x : unrounded) x = std::clamp(x * kSaturatingGain, -limit, limit);
            }
            forgive_ties(type, found, wanted, unrounded);
        }
        return worst_row_error(found, wanted, size);
    };
    return std::max(
        {by_rows(size)(actual, expected), cache_error(shape.types.keys, 1), cache_error(shape.types.values, 2)});
}

/// Each query is a large multiple of one key that its row can see. That key wins by so much that rounding the
/// scores changes nothing.
std::vector<float> aimed_queries(const Pages& pages, const std::vector<float>& keys, Random& random) {
    const Heads& heads = pages.heads;
    std::vector<float> queries;
    for (uint32_t row = 0; row < pages.rows(); ++row) {
        for (uint32_t head = 0; head < heads.query; ++head) {
            const uint32_t target = random.below(pages.places[row].position + 1);
            const size_t cell = pages.cell(row, head / (heads.query / heads.kv), target);
            for (size_t i = 0; i < heads.size; ++i) queries.push_back(100 * keys[cell * heads.size + i]);
        }
    }
    return queries;
}

void raise_bounds(Attention& op, const std::vector<RunShape>& runs) {
    for (const RunShape& run : runs) {
        op.max_run = std::max(op.max_run, run.rows);
        op.max_context = std::max(op.max_context, run.first_position + run.rows);
    }
}

Attention make_op(const AttentionShape& shape, Trial& trial, Random& random) {
    const bool huge_scores = shape.data == AttentionData::kHugeScores;
    const bool large_values = shape.data == AttentionData::kLargeValues;
    const Pages pages(shape.heads, shape.runs, true, random);
    const size_t size = size_t{pages.rows()} * shape.heads.query * shape.heads.size;
    const auto keys = pages.fill(shape.types.keys, [&] { return huge_scores ? random.sign() : random.normal(); });
    const float range = shape.types.values == CacheType::kBf16 ? 1e20F : 1;
    const auto values = pages.fill(
        shape.types.values, [&] { return large_values ? range * random.uniform(2e4F, kMaxHalf) : random.normal(); });
    Attention op{
        .heads = shape.heads,
        .scale = 1.1F / std::sqrt(static_cast<float>(shape.heads.size)),  // not quite what a kernel might assume
        .fused = shape.fused,
        .queries =
            trial.input(huge_scores ? aimed_queries(pages, decode({shape.types.keys, shape.heads.size}, keys), random)
                                    : random.normals(size, large_values ? 0.01F : 1.25F)),
        .cache = {trial.input(keys), trial.input(values), trial.input(pages.places), trial.input(pages.lists),
                  shape.types},
        .runs = trial.input(pages.runs),
        .out = trial.output(size),
        .rows = pages.rows(),
        .run_count = static_cast<uint32_t>(pages.runs.size()),
        .max_run = shape.max_run,
        .max_context = shape.max_context,
    };
    raise_bounds(op, shape.runs);
    return op;
}

/// Its results are the output, the queries, the keys and the values.
Attention make_rotated_attention(const RotationShape& shape, Trial& trial, Random& random) {
    const Pages pages(shape.heads, shape.runs, true, random);
    const Region out = trial.output(size_t{pages.rows()} * shape.heads.query * shape.heads.size);
    RotateAndCache rotation = make_rotation(shape, pages, 1, trial, random);
    const auto history = [&] { return trial.updated(pages.fill(CacheType::kF16, [&] { return random.normal(); })); };
    rotation.cache = {history(), history(), trial.input(pages.places), trial.input(pages.lists)};
    Attention op{.heads = shape.heads,
                 .scale = 1.1F / std::sqrt(static_cast<float>(shape.heads.size)),
                 .queries = rotation.queries,
                 .cache = rotation.cache,
                 .runs = trial.input(pages.runs),
                 .out = out,
                 .rows = pages.rows(),
                 .run_count = static_cast<uint32_t>(pages.runs.size()),
                 .rotation = rotation};
    raise_bounds(op, shape.runs);
    return op;
}

std::string describe(const RotationShape& shape) {
    return fmt::format("{}, {}{}{}{}", describe(shape.heads, shape.runs, shape.types),
                       shape.pairing == RopePairs::kAdjacent ? "adjacent" : "halves", shape.head_norms ? ", norms" : "",
                       shape.pairs > 0 ? ", partial" : "", shape.saturating ? ", saturating" : "");
}

}  // namespace

Case rotation_case(const RotationShape& shape) {
    const Measure measure = [shape](const Trial& actual, const Trial& expected) {
        return rotation_error(shape, actual, expected);
    };
    const Setup setup = [shape](Trial& trial, Random&) { return make_repeatable_op(shape, trial); };
    return make_case("ROPE", describe(shape), kNarrowedTolerance, setup, measure);
}

Case rotated_attention_case(const RotationShape& shape) {
    const Measure measure = [size = shape.heads.size](const Trial& actual, const Trial& expected) {
        const auto cache_error = [&](size_t index) {
            return worst_row_error(decode({CacheType::kF16, size}, actual.result<uint16_t>(index)),
                                   decode({CacheType::kF16, size}, expected.result<uint16_t>(index)), size);
        };
        return std::max({by_rows(size)(actual, expected), cache_error(2), cache_error(3)});
    };
    const Setup setup = [shape](Trial& trial, Random& random) { return make_rotated_attention(shape, trial, random); };
    return make_case("FLASH_ATTN", describe(shape), kNarrowedTolerance, setup, measure);
}

Case attention_case(const AttentionShape& shape) {
    static constexpr std::array kData{"", ", large values", ", huge scores"};
    const std::string name = fmt::format("{}, {}{}", describe(shape.heads, shape.runs, shape.types),
                                         shape.fused ? "fused" : "unfused", kData.at(static_cast<size_t>(shape.data)));
    const Setup setup = [shape](Trial& trial, Random& random) { return make_op(shape, trial, random); };
    return make_case("FLASH_ATTN", name, kNarrowedTolerance, setup, by_rows(shape.heads.size));
}

}  // namespace vkserve::ops
