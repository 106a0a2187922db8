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
constexpr float kExtremeInput = 0x1p14F;  // a power of two, so that sums of products are exact, and ties are ties

/// How many positions before its own a row sees.
uint32_t history_of(const Scoring& scoring) { return (scoring.window > 0 ? scoring.window : kMaxWindow) - 1; }

/// Gives each run a sequence of its own, on shuffled pages. Entries of the lists that no row needs name page 0,
/// which no sequence owns.
struct Pages {
    /// A sequence has the pages of its run, and of so many positions before it.
    Pages(const Heads& of_heads, const std::vector<RunShape>& shapes, uint32_t of_history, Random& random)
        : heads(of_heads), history(of_history) {
        std::vector<uint32_t> needed;  // indices of the lists
        for (const RunShape& shape : shapes) {
            const auto first_page = static_cast<uint32_t>(lists.size() + 1);
            const uint32_t pages = ceil_div(shape.first_position + shape.rows, kPageTokens);
            for (uint32_t i = earliest(shape.first_position) / kPageTokens; i < pages; ++i) {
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
    [[nodiscard]] uint32_t earliest(uint32_t position) const { return position - std::min(position, history); }

    [[nodiscard]] size_t cell(uint32_t row, uint32_t head, uint32_t position) const {
        const size_t page = lists[places[row].first_page + position / kPageTokens];
        return (page * heads.kv + head) * kPageTokens + position % kPageTokens;
    }

    /// Keys or values that are all leftovers.
    [[nodiscard]] std::vector<uint16_t> poison(CacheType type) const {
        std::vector<uint16_t> cache(cells * CacheLayout{type, heads.size}.cell_bytes() / sizeof(kPoison), leftovers);
        return cache;
    }

    /// Keys or values: `next()` in the cells that some row sees, and poison in the others.
    [[nodiscard]] std::vector<uint16_t> fill(CacheType type, const std::function<float()>& next) const {
        std::vector<uint16_t> cache = poison(type);
        std::vector<float> values(heads.size);
        for (const RowRun& run : runs) {
            const uint32_t last = run.first_row + run.rows - 1;
            const uint32_t first = earliest(places[run.first_row].position);
            for (uint32_t position = first; position <= places[last].position; ++position) {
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
    uint32_t history;
    uint16_t leftovers = kPoison;  // NaN in any type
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

uint32_t axis_count(RopeAxes axes) {
    if (axes == RopeAxes::kVision) return 2;
    return axes == RopeAxes::kSections || axes == RopeAxes::kInterleaved ? 3 : 1;
}

std::vector<uint32_t> frequencies_of(RopeAxes axes, uint32_t pairs) {
    std::vector<uint32_t> frequencies(size_t{axis_count(axes)} * pairs);
    const uint32_t period = axes == RopeAxes::kVision ? ceil_div(pairs, 2) : pairs;
    for (uint32_t i = 0; i < pairs; ++i) {
        const uint32_t axis = axes == RopeAxes::kInterleaved ? i % 3 : i * axis_count(axes) / pairs;
        const double radians = std::pow(1e4, -static_cast<double>(i % period) / period);
        frequencies[axis * pairs + i] = static_cast<uint32_t>(radians / (2 * std::numbers::pi) * 0x1p32);
    }
    return frequencies;
}

/// Without its cache.
RotateAndCache make_rotation(const RotationShape& shape, const Pages& pages, float deviation, Trial& trial,
                             Random& random) {
    const Heads& heads = shape.heads;
    std::vector<float> qkv =
        random.normals(size_t{pages.rows()} * (heads.query + 2 * heads.kv) * heads.size, deviation);
    if (shape.saturating) {
        for (float& x : qkv) x *= kSaturatingGain;
        // In the last row's last key and last value. A clamp would turn it into a number.
        qkv.back() = qkv[qkv.size() - 1 - heads.kv * heads.size] = std::numeric_limits<float>::quiet_NaN();
        qkv[qkv.size() / pages.rows() - 2] = -std::numeric_limits<float>::infinity();  // in the first row's last value
    }
    const uint32_t axes = axis_count(shape.axes);
    std::vector<uint32_t> coordinates(shape.axes == RopeAxes::kCachePosition ? 0 : pages.rows() * axes);
    for (uint32_t& coordinate : coordinates) coordinate = random.below(200000);
    const auto norm = [&]() -> std::optional<RmsNorm> {
        if (!shape.head_norms) return std::nullopt;
        return RmsNorm{trial.input(random.normals(heads.size, 0.25F, 1)), shape.epsilon};
    };
    std::vector<uint32_t> frequencies = frequencies_of(shape.axes, shape.pairs.value_or(heads.size / 2));
    if (shape.zero_frequencies) std::ranges::fill(frequencies, 0);
    return {
        .heads = heads,
        .query_norm = norm(),
        .key_norm = heads.kv > 0 ? norm() : std::nullopt,
        .pairing = shape.pairing,
        .frequencies = trial.input(frequencies),
        .magnitude = shape.magnitude,
        .qkv = trial.input(qkv),
        .queries = trial.output(size_t{pages.rows()} * heads.query * heads.size),
        .rows = pages.rows(),
        .axes = axes,
        .coordinates = trial.input(coordinates),
    };
}

RotateAndCache make_op(const RotationShape& shape, Trial& trial, Random& random) {
    const Pages pages(shape.heads, shape.runs, 0, random);
    RotateAndCache op = make_rotation(shape, pages, 3, trial, random);
    op.cache = {trial.updated(pages.poison(shape.types.keys)), trial.updated(pages.poison(shape.types.values)),
                trial.input(pages.places), trial.input(pages.lists), shape.types};
    if (shape.heads.kv == 0) op.cache = {.places = op.cache.places, .types = shape.types};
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
    if (shape.heads.kv == 0) return by_rows(shape.heads.size)(actual, expected);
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
            const uint32_t position = pages.places[row].position;
            const uint32_t target = pages.earliest(position) + random.below(position + 1 - pages.earliest(position));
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

void set_scoring(Attention& op, const Scoring& scoring, AttentionData data, Trial& trial, Random& random) {
    std::vector<float> sinks = random.normals(scoring.sinks ? op.heads.query : 0, 2, 3);
    if (data == AttentionData::kExtreme && sinks.size() > 2) {
        sinks.front() = 1e4F;
        sinks.back() = -1e4F;
    }
    op.causal = scoring.causal;
    op.window = scoring.window;
    op.soft_cap = scoring.soft_cap;
    op.sinks = trial.input(sinks);
}

Attention make_op(const AttentionShape& shape, Trial& trial, Random& random) {
    const bool huge_scores = shape.data == AttentionData::kHugeScores;
    const bool large_values = shape.data == AttentionData::kLargeValues;
    const bool extreme = shape.data == AttentionData::kExtreme;
    Pages pages(shape.heads, shape.runs, history_of(shape.scoring), random);
    pages.leftovers = shape.leftovers.value_or(kPoison);
    const size_t size = size_t{pages.rows()} * shape.heads.query * shape.heads.size;
    const float gain = extreme ? kExtremeInput : 1;
    const auto keys =
        pages.fill(shape.types.keys, [&] { return huge_scores || extreme ? gain * random.sign() : random.normal(); });
    const float range = shape.types.values == CacheType::kBf16 ? 1e20F : 1;
    const auto values = pages.fill(shape.types.values, [&] {
        return large_values ? range * random.uniform(2e4F, kMaxHalf) : gain * random.normal();
    });
    std::vector<float> queries = huge_scores
                                     ? aimed_queries(pages, decode({shape.types.keys, shape.heads.size}, keys), random)
                                     : random.normals(size, large_values ? 0.01F : 1.25F);
    if (extreme) std::ranges::generate(queries, [&] { return gain * random.sign(); });
    Attention op{
        .heads = shape.heads,
        .scale = 1.1F / std::sqrt(static_cast<float>(shape.heads.size)),  // not quite what a kernel might assume
        .fused = shape.fused,
        .queries = trial.input(queries),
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
    set_scoring(op, shape.scoring, shape.data, trial, random);
    return op;
}

/// Its results are the output, the queries, the keys and the values.
Attention make_rotated_attention(const RotationShape& shape, const Scoring& scoring, Trial& trial, Random& random) {
    const Pages pages(shape.heads, shape.runs, history_of(scoring), random);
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
    set_scoring(op, scoring, AttentionData::kOrdinary, trial, random);
    return op;
}

std::string describe(const RotationShape& shape) {
    static constexpr std::array kAxes{"", ", own positions", ", 3 axes in sections", ", 3 axes interleaved",
                                      ", 2 axes"};
    const char* partial = shape.pairs == 0U ? ", no frequencies" : shape.pairs ? ", partial" : "";
    return fmt::format("{}, {}{}{}{}{}{}", describe(shape.heads, shape.runs, shape.types),
                       shape.pairing == RopePairs::kAdjacent ? "adjacent" : "halves", shape.head_norms ? ", norms" : "",
                       partial, shape.zero_frequencies ? ", zero frequencies" : "",
                       shape.saturating ? ", saturating" : "", kAxes.at(static_cast<size_t>(shape.axes)));
}

std::string describe(const Scoring& scoring) {
    std::string name = scoring.causal ? "" : ", not causal";
    if (scoring.window > 0) name += fmt::format(", window {}", scoring.window);
    if (scoring.soft_cap > 0) name += fmt::format(", soft cap {}", scoring.soft_cap);
    return name + (scoring.sinks ? ", sinks" : "");
}

}  // namespace

Case rotation_case(const RotationShape& shape) {
    const Measure measure = [shape](const Trial& actual, const Trial& expected) {
        return rotation_error(shape, actual, expected);
    };
    const Setup setup = [shape](Trial& trial, Random&) { return make_repeatable_op(shape, trial); };
    return make_case("ROPE", describe(shape), kNarrowedTolerance, setup, measure);
}

Case rotated_attention_case(const RotationShape& shape, const Scoring& scoring) {
    const Measure measure = [size = shape.heads.size](const Trial& actual, const Trial& expected) {
        const auto cache_error = [&](size_t index) {
            return worst_row_error(decode({CacheType::kF16, size}, actual.result<uint16_t>(index)),
                                   decode({CacheType::kF16, size}, expected.result<uint16_t>(index)), size);
        };
        return std::max({by_rows(size)(actual, expected), cache_error(2), cache_error(3)});
    };
    const Setup setup = [=](Trial& trial, Random& random) {
        return make_rotated_attention(shape, scoring, trial, random);
    };
    return make_case("FLASH_ATTN", describe(shape) + describe(scoring), kNarrowedTolerance, setup, measure);
}

Case attention_case(const AttentionShape& shape) {
    static constexpr std::array kData{"", ", large values", ", huge scores", ", extreme"};
    const std::string name =
        fmt::format("{}{}, {}{}", describe(shape.heads, shape.runs, shape.types), describe(shape.scoring),
                    shape.fused ? "fused" : "unfused", kData.at(static_cast<size_t>(shape.data)));
    const Setup setup = [shape](Trial& trial, Random& random) { return make_op(shape, trial, random); };
    return make_case("FLASH_ATTN", name, kNarrowedTolerance, setup, by_rows(shape.heads.size));
}

}  // namespace vkserve::ops
