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

namespace vkserve::ops {
namespace {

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
        halves = (1 + order.size()) * heads.kv * kPageTokens * heads.size;
    }

    [[nodiscard]] uint32_t rows() const { return static_cast<uint32_t>(places.size()); }

    /// The index of the first half of a KV head, at a position of a row's sequence.
    [[nodiscard]] size_t cell(uint32_t row, uint32_t head, uint32_t position) const {
        const size_t page = lists[places[row].first_page + position / kPageTokens];
        return ((page * heads.kv + head) * kPageTokens + position % kPageTokens) * heads.size;
    }

    /// Keys or values: `next()` in the cells that the sequences have reached, and poison in the others.
    [[nodiscard]] std::vector<uint16_t> fill(const std::function<float()>& next) const {
        std::vector<uint16_t> cache(halves, kPoison);
        for (const RowRun& run : runs) {
            const uint32_t last = run.first_row + run.rows - 1;
            for (uint32_t position = 0; position <= places[last].position; ++position) {
                for (uint32_t head = 0; head < heads.kv; ++head) {
                    std::generate_n(&cache[cell(last, head, position)], heads.size,
                                    [&] { return float_to_half(next()); });
                }
            }
        }
        return cache;
    }

    Heads heads;
    std::vector<RowRun> runs;
    std::vector<RowPlace> places;
    std::vector<uint32_t> lists;
    size_t halves = 0;  // in the keys, and in the values
};

std::string describe(const Heads& heads, const std::vector<RunShape>& runs) {
    std::string name = fmt::format("{}/{} heads of {}, rows", heads.query, heads.kv, heads.size);
    for (const RunShape& run : runs) name += fmt::format(" {}@{}", run.rows, run.first_position);
    return name;
}

RotateAndCache make_op(const RotationShape& shape, Trial& trial, Random& random) {
    const Heads& heads = shape.heads;
    const Pages pages(heads, shape.runs, false, random);
    std::vector<uint32_t> frequencies(shape.pairs > 0 ? shape.pairs : heads.size / 2);
    for (size_t i = 0; i < frequencies.size(); ++i) {
        const double radians = std::pow(1e4, -static_cast<double>(i) / static_cast<double>(frequencies.size()));
        frequencies[i] = static_cast<uint32_t>(radians / (2 * std::numbers::pi) * 0x1p32);
    }
    std::vector<float> qkv = random.normals(size_t{pages.rows()} * (heads.query + 2 * heads.kv) * heads.size, 3);
    if (shape.saturating) {
        for (float& x : qkv) x *= 2e4F;
        // In the last row's last key and last value. A clamp would turn it into a number.
        qkv.back() = qkv[qkv.size() - 1 - heads.kv * heads.size] = std::numeric_limits<float>::quiet_NaN();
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
        .cache = {trial.output<uint16_t>(pages.halves), trial.output<uint16_t>(pages.halves), trial.input(pages.places),
                  trial.input(pages.lists)},
        .rows = pages.rows(),
    };
}

std::vector<float> widen(const std::vector<uint16_t>& halves) {
    std::vector<float> values(halves.size());
    std::ranges::transform(halves, values.begin(), half_to_float);
    return values;
}

/// Each query is a large multiple of one key that its row can see. That key wins by so much that rounding the
/// scores changes nothing.
std::vector<float> aimed_queries(const Pages& pages, const std::vector<uint16_t>& keys, Random& random) {
    const Heads& heads = pages.heads;
    std::vector<float> queries;
    for (uint32_t row = 0; row < pages.rows(); ++row) {
        for (uint32_t head = 0; head < heads.query; ++head) {
            const uint32_t target = random.below(pages.places[row].position + 1);
            const size_t cell = pages.cell(row, head / (heads.query / heads.kv), target);
            for (size_t i = 0; i < heads.size; ++i) queries.push_back(100 * half_to_float(keys[cell + i]));
        }
    }
    return queries;
}

Attention make_op(const AttentionShape& shape, Trial& trial, Random& random) {
    const bool huge_scores = shape.data == AttentionData::kHugeScores;
    const bool large_values = shape.data == AttentionData::kLargeValues;
    const Pages pages(shape.heads, shape.runs, true, random);
    const size_t size = size_t{pages.rows()} * shape.heads.query * shape.heads.size;
    const auto keys = pages.fill([&] { return huge_scores ? random.sign() : random.normal(); });
    const auto values = pages.fill([&] { return large_values ? random.uniform(2e4F, kMaxHalf) : random.normal(); });
    Attention op{
        .heads = shape.heads,
        .scale = 1.1F / std::sqrt(static_cast<float>(shape.heads.size)),  // not quite what a kernel might assume
        .fused = shape.fused,
        .queries = trial.input(huge_scores ? aimed_queries(pages, keys, random)
                                           : random.normals(size, large_values ? 0.01F : 1.25F)),
        .cache = {trial.input(keys), trial.input(values), trial.input(pages.places), trial.input(pages.lists)},
        .runs = trial.input(pages.runs),
        .out = trial.output(size),
        .rows = pages.rows(),
        .run_count = static_cast<uint32_t>(pages.runs.size()),
        .max_run = shape.max_run,
        .max_context = shape.max_context,
    };
    for (const RunShape& run : shape.runs) {
        op.max_run = std::max(op.max_run, run.rows);
        op.max_context = std::max(op.max_context, run.first_position + run.rows);
    }
    return op;
}

}  // namespace

Case rotation_case(const RotationShape& shape) {
    const std::string name =
        fmt::format("{}, {}{}{}{}", describe(shape.heads, shape.runs),
                    shape.pairing == RopePairs::kAdjacent ? "adjacent" : "halves", shape.head_norms ? ", norms" : "",
                    shape.pairs > 0 ? ", partial" : "", shape.saturating ? ", saturating" : "");
    const Measure measure = [size = shape.heads.size](const Trial& actual, const Trial& expected) {
        const auto cache_error = [&](size_t index) {
            return worst_row_error(widen(actual.result<uint16_t>(index)), widen(expected.result<uint16_t>(index)),
                                   size);
        };
        return std::max({by_rows(size)(actual, expected), cache_error(1), cache_error(2)});
    };
    const Setup setup = [shape](Trial& trial, Random& random) { return make_op(shape, trial, random); };
    return make_case("RotateAndCache", name, kNarrowedTolerance, setup, measure);
}

Case attention_case(const AttentionShape& shape) {
    static constexpr std::array kData{"", ", large values", ", huge scores"};
    const std::string name = fmt::format("{}, {}{}", describe(shape.heads, shape.runs),
                                         shape.fused ? "fused" : "unfused", kData.at(static_cast<size_t>(shape.data)));
    const Setup setup = [shape](Trial& trial, Random& random) { return make_op(shape, trial, random); };
    return make_case("Attention", name, kNarrowedTolerance, setup, by_rows(shape.heads.size));
}

}  // namespace vkserve::ops
