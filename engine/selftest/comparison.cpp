#include "engine/selftest/comparison.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/base/error.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/floats.h"
#include "engine/ops/host_executor.h"

namespace vkserve::selftest {
namespace {

using namespace ops;

constexpr double kQ4CacheTolerance = 5e-2;  // two sound encodings differ so, where a block's extremes tie
constexpr double kLogprobTolerance = 1e-3;  // absolute

std::string describe(const Heads& heads, uint32_t rows) {
    return fmt::format("{}/{} heads of {}, {} rows", heads.query, heads.kv, heads.size, rows);
}

/// A large residual would hide a wrong term. A little of it stays, as an allowance for rounding the sum.
void take_off(Region residual, double scale, std::initializer_list<Region> sums) {
    for (uint64_t i = 0; i < residual.bytes / sizeof(float); ++i) {
        const double most = element<float>(residual, i) * scale * (1 - 0x1p-14);
        for (const Region sum : sums) element<float>(sum, i) = static_cast<float>(element<float>(sum, i) - most);
    }
}

/// The keys and values that `op` has cached, against those in `found`. Both are on the host.
Finding compare_cells(const PagedKv& found, const RotateAndCache& op) {
    const Heads& heads = op.heads;
    const auto cached = [&](CacheType type, Region half) {
        std::vector<float> values(size_t{op.rows} * heads.kv * heads.size);
        for (uint32_t i = 0; i < op.rows * heads.kv; ++i) {
            const uint32_t row = i / heads.kv;
            const uint32_t position = element<RowPlace>(op.cache.places, row).position;
            CacheLayout{type, heads.size}.decode(bytes_of(half),
                                                 cache_cell(op.cache, heads, row, i % heads.kv, position),
                                                 std::span(values).subspan(size_t{i} * heads.size, heads.size));
        }
        return values;
    };
    const auto compare = [&](const char* what, CacheType type, Region PagedKv::* half) {
        return Finding{
            "ROPE", fmt::format("{}, {} {}", describe(heads, op.rows), name_of(type), what),
            worst_row_error(cached(type, found.*half), cached(type, op.cache.*half), size_t{heads.kv} * heads.size),
            type == CacheType::kQ4 ? kQ4CacheTolerance : Finding::kTolerance};
    };
    const Finding keys = compare("keys", found.types.keys, &PagedKv::keys);
    return keys.agrees() ? compare("values", found.types.values, &PagedKv::values) : keys;
}

double host_error(Region found, Region wanted, uint64_t rows, uint32_t width) {
    return worst_row_error(elements<float>(found, 0, rows * width), elements<float>(wanted, 0, rows * width), width);
}

/// A product with one output is the logit of a gate. That may be near 0 by chance, so it counts as at least 1.
double logit_error(Region found, Region wanted, uint32_t rows) {
    double worst = 0;
    for (uint32_t row = 0; row < rows; ++row) {
        const std::array ours{element<float>(found, row), 1.0F};
        const std::array theirs{element<float>(wanted, row), 1.0F};
        worst = std::max(worst, worst_row_error(ours, theirs, ours.size()));
    }
    return worst;
}

/// Numbers the states of an op on the host from 0, and returns their former numbers.
std::vector<uint32_t> renumber_states(const DeltaNet& op) {
    std::vector<uint32_t> used;
    for (uint32_t run = 0; run < op.run_count; ++run) {
        if (element<RowRun>(op.runs, run).rows == 0) continue;
        RunStates& states = element<RunStates>(op.run_states, run);
        for (uint32_t* state : {&states.from, &states.to, &states.snapshot}) {
            if (*state == RunStates::kNone) continue;
            if (std::ranges::count(used, *state) == 0) used.push_back(*state);
            *state = static_cast<uint32_t>(std::ranges::find(used, *state) - used.begin());
        }
    }
    return used;
}

/// Runs one op on both sides. Each method takes a copy of the op, and moves that copy's operands to the host.
class Comparison {
public:
    explicit Comparison(Mirror& mirror) : mirror_(mirror) {}

    Finding operator()(const Embed& on_device) {
        Embed op = on_device;
        op.table = mirror_.fetch(op.table);
        mirror_.bring({&op.tokens, &op.latest, &op.out});
        run_both(on_device, op);
        return {"GET_ROWS", fmt::format("{} x{}, {} rows", op.table.format->name, op.table.columns, op.rows),
                row_error(on_device.out, op.out, op.rows, op.table.columns)};
    }

    Finding operator()(const Norm& on_device) {
        Norm op = on_device;
        mirror_.bring(op.norm);
        mirror_.bring({&op.in, &op.picks, &op.out});
        run_both(on_device, op);
        return by_rows(op.norm ? "RMS_NORM" : "GET_ROWS", on_device.out, op.out, op.rows, op.width);
    }

    Finding operator()(const Glu& on_device) {
        Glu op = on_device;
        mirror_.bring({&op.gate, &op.up, &op.out});
        run_both(on_device, op);
        return by_rows("GLU", on_device.out, op.out, op.rows, op.width);
    }

    Finding operator()(const LayerNorm& on_device) {
        LayerNorm op = on_device;
        mirror_.bring({&op.weight, &op.bias, &op.in, &op.out});
        run_both(on_device, op);
        return by_rows("NORM", on_device.out, op.out, op.rows, op.width);
    }

    Finding operator()(const Blend& on_device) {
        Blend op = on_device;
        mirror_.bring(op.norm);
        mirror_.bring({&op.row_scales, &op.in, &op.addend, &op.out});
        run_both(on_device, op);
        const Region found = mirror_.fetch(on_device.out);
        const uint32_t values = op.heads * op.width;
        double worst = 0;
        for (uint64_t r = 0; r < op.rows; ++r) {
            const auto row = [&](Region all) {
                return all.slice(r * op.stride * sizeof(float), values * sizeof(float));
            };
            if (!op.addend.empty() && op.soft_cap == 0) take_off(row(op.addend), op.scale, {row(found), row(op.out)});
            worst = std::max(worst, host_error(row(found), row(op.out), 1, values));
        }
        return {"BLEND", fmt::format("{} rows of {} heads of {}", op.rows, op.heads, op.width), worst};
    }

    Finding operator()(const GetRows& on_device) {
        GetRows op = on_device;
        mirror_.bring({&op.table.data, &op.indices, &op.out});
        run_both(on_device, op);
        return by_rows("GET_ROWS", on_device.out, op.out, op.rows, op.table.width);
    }

    /// A model's tables are plain floats.
    Finding operator()(const SetRows& on_device) {
        SetRows op = on_device;
        mirror_.bring({&op.table.data, &op.indices, &op.in});
        run_both(on_device, op);
        return by_rows("SET_ROWS", on_device.table.data, op.table.data, op.table.rows, op.table.width);
    }

    Finding operator()(const Im2Col& on_device) {
        Im2Col op = on_device;
        mirror_.bring({&op.patches.images, &op.out});
        run_both(on_device, op);
        return by_rows(op.patches.has_depth() ? "IM2COL_3D" : "IM2COL", on_device.out, op.out, op.patches.total(),
                       op.patches.values());
    }

    Finding operator()(const Pool2d& on_device) {
        Pool2d op = on_device;
        mirror_.bring({&op.patches.images, &op.out});
        run_both(on_device, op);
        const uint32_t width = op.patches.width.outputs();
        return by_rows("POOL_2D", on_device.out, op.out, op.patches.total() / width, width);
    }

    /// With a selection bias, rounding may decide a near tie. A row is then judged with its own choice a little
    /// favoured.
    Finding operator()(const Route& on_device) {
        Route op = on_device;
        mirror_.bring({&op.selection_bias, &op.logits, &op.ids, &op.weights});
        run_both(on_device, op);
        const Region found = mirror_.fetch(on_device.ids);
        Finding finding{"MOE_ROUTE", fmt::format("{} of {} experts, {} rows", op.used, op.experts, op.rows)};
        for (uint32_t r = 0; r < op.rows; ++r) {
            const std::span<const uint32_t> ids = row_of<uint32_t>(found, r, op.used);
            const auto same = [&] { return std::ranges::equal(ids, row_of<uint32_t>(op.ids, r, op.used)); };
            if (!same() && !op.selection_bias.empty()) compute_row(favouring(op, ids), r);
            if (!same()) finding.error = kInfinity;
        }
        finding.error = std::max(finding.error, row_error(on_device.weights, op.weights, op.rows, op.used));
        return finding;
    }

    Finding operator()(const ExpertBlock& on_device) {
        ExpertBlock op = on_device;
        op.for_each_weights([this](ExpertWeights& weights) {
            weights = {mirror_.fetch(weights.matrix), mirror_.fetch(weights.bias), mirror_.fetch(weights.scales)};
        });
        mirror_.bring({&op.ids, &op.shares, &op.in, &op.out});
        for (Region* working : {&op.products, &op.hidden, &op.answers})
            *working = mirror_.host().allocate(working->bytes);
        const Region before = op.residual ? mirror_.duplicate(op.out) : Region{};
        run_both(on_device, op);
        const Region found = mirror_.fetch(on_device.out);
        take_off(before, 1, {found, op.out});
        return {"MOE_BLOCK",
                fmt::format("{}:{} x{}, {} of {} experts, {} rows", op.gate.matrix.format->name, op.hidden_width(),
                            op.width(), op.used, op.experts, op.rows),
                host_error(found, op.out, op.rows, op.width())};
    }

    Finding operator()(const SumExperts& on_device) {
        SumExperts op = on_device;
        mirror_.bring({&op.weights, &op.in, &op.out});
        const Region before = op.residual ? mirror_.duplicate(op.out) : Region{};
        run_both(on_device, op);
        const Region found = mirror_.fetch(on_device.out);
        take_off(before, 1, {found, op.out});
        return {"MOE_SUM", fmt::format("{} rows of {}, {} experts", op.rows, op.width, op.used),
                host_error(found, op.out, op.rows, op.width)};
    }

    /// Only the states that the runs name are copied, and the host numbers them anew.
    Finding operator()(const DeltaNet& on_device) {
        DeltaNet op = on_device;
        const DeltaShape& shape = op.shape;
        mirror_.bring(
            {&op.taps, &op.decays, &op.step_bias, &op.norm.weight, &op.in, &op.runs, &op.run_states, &op.out});
        const std::vector<uint32_t> used = renumber_states(op);
        op.states = mirror_.fetch_parts(on_device.states, shape.state_bytes(), used);
        run_both(on_device, op);

        const std::string name =
            fmt::format("{}/{} heads of {}, {} rows", shape.value_heads, shape.key_heads, shape.head_size, op.rows);
        Finding out{"DELTA_NET", name, row_error(on_device.out, op.out, op.rows, shape.value_width())};
        if (!out.agrees()) return out;
        const Region found = mirror_.fetch_parts(on_device.states, shape.state_bytes(), used);
        double worst = 0;
        for (size_t i = 0; i < used.size(); ++i) {
            const std::span<const float> state = row_of(found, i, shape.state_values());
            const std::span<const float> wanted = row_of(op.states, i, shape.state_values());
            const size_t memory = shape.memory_values();
            worst = std::max({worst, worst_row_error(state.first(memory), wanted.first(memory), memory),
                              worst_row_error(state.subspan(memory), wanted.subspan(memory), shape.channels())});
        }
        return worst > out.error ? Finding{out.op, name + ", states", worst} : out;
    }

    Finding operator()(const Hadamard& on_device) {
        Hadamard op = on_device;
        mirror_.bring({&op.data});
        run_both(on_device, op);
        return by_rows("HADAMARD", on_device.data, op.data, op.rows, op.width);
    }

    Finding operator()(const Matmul& on_device) {
        Matmul op = on_device;
        std::vector<std::string> segments;
        for (Matrix& segment : op.segments) {
            segment = mirror_.fetch(segment);
            segments.push_back(fmt::format("{}:{}", segment.format->name, segment.rows));
        }
        mirror_.bring(op.norm);
        mirror_.bring({&op.bias, &op.in, &op.out});
        const bool residual = op.epilogue == Epilogue::kResidual;
        const Region before = residual ? mirror_.fetch(on_device.out) : Region{};
        run_both(on_device, op);

        const Region found = mirror_.fetch(on_device.out);
        take_off(before, 1, {found, op.out});
        const char* epilogue = is_gate(op.epilogue) ? " gate" : "";
        return {"MUL_MAT",
                fmt::format("{} x{}{}{}, {} rows", fmt::join(segments, "+"), op.columns(), op.norm ? " norm" : "",
                            residual ? " residual" : epilogue, op.rows),
                op.out_width() == 1 ? logit_error(found, op.out, op.rows)
                                    : host_error(found, op.out, op.rows, op.out_width())};
    }

    Finding operator()(const RotateAndCache& on_device) {
        const RotateAndCache op = mirror_.fetch(on_device);
        run_both(on_device, op);
        Finding queries{"ROPE", describe(op.heads, op.rows),
                        row_error(on_device.queries, op.queries, op.rows, op.heads.query * op.heads.size)};
        if (op.heads.kv == 0 || !queries.agrees()) return queries;
        return compare_cells(mirror_.fetch(on_device.cache, op.heads, op.rows), op);
    }

    /// After a fused rotation the reference attends over the device's cache, so that its rounding is no error here.
    Finding operator()(const Attention& on_device) {
        Attention op = on_device;
        std::optional<RotateAndCache> rotation = std::exchange(op.rotation, std::nullopt);
        if (rotation) {
            rotation = mirror_.fetch(*rotation);
            run_on(mirror_.host(), *rotation);
        }
        op.queries = rotation ? rotation->queries : mirror_.fetch(op.queries);
        mirror_.bring({&op.runs, &op.sinks, &op.out});
        run_on(mirror_.device(), on_device);
        op.cache = mirror_.fetch(op.cache, op.heads, op.rows);
        if (rotation) {
            if (Finding cells = compare_cells(op.cache, *rotation); !cells.agrees()) return cells;
        }
        run_on(mirror_.host(), op);
        return {"FLASH_ATTN", describe(op.heads, op.rows),
                row_error(on_device.out, op.out, op.rows, op.heads.query * op.heads.size)};
    }

    /// A token is right if the reference draws it with the settings as they are, or as rounding may have made them.
    Finding operator()(const Sample& on_device) {
        Sample op = on_device;
        mirror_.bring({&op.logits, &op.draws, &op.biases, &op.recent, &op.latest, &op.out, &op.masks});
        run_on(mirror_.device(), on_device);
        const Region found = mirror_.fetch(on_device.out);
        const Region found_latest = mirror_.fetch(on_device.latest);
        std::vector<bool> wrong(op.rows, true);
        for (const float nudge : {1.0F, 0.9999F, 1.0001F}) {
            Sample nudged = op;
            nudged.latest = mirror_.duplicate(op.latest);
            nudged.draws = mirror_.duplicate(op.draws);
            const std::span<Draw> draws = elements<Draw>(nudged.draws, 0, op.rows);
            for (Draw& draw : draws) {
                draw.temperature *= nudge;
                draw.top_p *= draw.top_p < 1 ? nudge : 1;
                draw.min_p = std::min(draw.min_p * nudge, 1.0F);
            }
            run_on(mirror_.host(), nudged);
            for (uint32_t r = 0; r < op.rows; ++r) {
                const Token token = element<Token>(op.out, r);
                if (element<Token>(found, r) == token && element<Token>(found_latest, draws[r].slot) == token) {
                    wrong[r] = false;
                }
            }
        }
        return {"SAMPLE", fmt::format("{} rows of {}", op.rows, op.vocabulary),
                static_cast<double>(std::ranges::count(wrong, true)), 0};
    }

    Finding operator()(const Score& on_device) {
        Score op = on_device;
        mirror_.bring({&op.logits, &op.chosen, &op.out});
        run_both(on_device, op);
        const Region found = mirror_.fetch(on_device.out);
        double worst = 0;
        for (uint32_t r = 0; r < op.rows; ++r) {
            if (element<Token>(op.chosen, r) < 0) continue;
            worst = std::max(worst, logprob_error(element<Logprobs>(found, r), element<Logprobs>(op.out, r)));
        }
        return {"LOGPROBS", fmt::format("{} rows of {}", op.rows, op.vocabulary), worst, kLogprobTolerance};
    }

    Finding operator()(const auto& /*other*/) { fail("--check-results cannot check one of the ops of this model"); }

private:
    static void run_on(Executor& executor, const Op& op) {
        executor.run(executor.compile({op}));
        executor.finish();
    }

    void run_both(const Op& on_device, const Op& op) {
        run_on(mirror_.device(), on_device);
        run_on(mirror_.host(), op);
    }

    /// The op with a few roundings' worth more bias for these experts, and most for the first.
    Route favouring(Route op, std::span<const uint32_t> ids) {
        op.selection_bias = mirror_.duplicate(op.selection_bias);
        for (size_t s = 0; s < ids.size(); ++s) {
            if (ids[s] >= op.experts) continue;
            float& bias = element<float>(op.selection_bias, ids[s]);
            bias += 1e-6F * static_cast<float>(ids.size() - s) * std::max(1.0F, std::abs(bias));
        }
        return op;
    }

    double row_error(Region on_device, Region wanted, uint32_t rows, uint32_t width) {
        return host_error(mirror_.fetch(on_device), wanted, rows, width);
    }

    Finding by_rows(const char* name, Region on_device, Region wanted, uint32_t rows, uint32_t width) {
        return {name, fmt::format("{} rows of {}", rows, width), row_error(on_device, wanted, rows, width)};
    }

    Mirror& mirror_;
};

}  // namespace

Finding compare(Mirror& mirror, const Op& op) { return std::visit(Comparison(mirror), op); }

}  // namespace vkserve::selftest
