#include "engine/selftest/result_checker.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/floats.h"
#include "engine/ops/host_executor.h"
#include "engine/ops/reference.h"
#include "engine/selftest/subject.h"

namespace vkserve::selftest {
namespace {

using namespace ops;

// Squared errors, relative to a row.
constexpr double kTolerance = 5e-4;
constexpr double kQ4CacheTolerance = 5e-2;  // two sound encodings differ so, where a block's extremes tie
constexpr double kLogprobTolerance = 1e-3;  // absolute

struct Finding {
    std::string op;
    std::string shape;
    double error = 0;
    double tolerance = kTolerance;

    [[nodiscard]] bool agrees() const { return error <= tolerance; }
};

uint64_t address_of(const Matrix& matrix) { return matrix.pieces().front().matrix.data.address; }

std::string describe(const Heads& heads, uint32_t rows) {
    return fmt::format("{}/{} heads of {}, {} rows", heads.query, heads.kv, heads.size, rows);
}

/// Runs one op on both sides. Each method takes a copy of the op, and moves that copy's operands to the host.
class Comparison {
public:
    Comparison(Executor& device, uint32_t threads, const std::map<uint64_t, ResultChecker::Weights>& weights,
               std::string& place)
        : device_(device), host_(make_reference_executor(threads)), weights_(weights), place_(place) {}

    Finding operator()(const Embed& on_device) {
        Embed op = on_device;
        op.table = on_host(op.table);
        place_ = "the embeddings";
        move_to_host({&op.tokens, &op.latest, &op.out});
        run_both(on_device, op);
        return {"GET_ROWS", fmt::format("{} x{}, {} rows", op.table.format->name, op.table.columns, op.rows),
                row_error(on_device.out, op.out, op.rows, op.table.columns)};
    }

    Finding operator()(const Norm& on_device) {
        Norm op = on_device;
        move_to_host(op.norm);
        move_to_host({&op.in, &op.picks, &op.out});
        run_both(on_device, op);
        return by_rows(op.norm ? "RMS_NORM" : "GET_ROWS", on_device.out, op.out, op.rows, op.width);
    }

    Finding operator()(const Glu& on_device) {
        Glu op = on_device;
        move_to_host({&op.gate, &op.up, &op.out});
        run_both(on_device, op);
        return by_rows("GLU", on_device.out, op.out, op.rows, op.width);
    }

    Finding operator()(const LayerNorm& on_device) {
        LayerNorm op = on_device;
        move_to_host({&op.weight, &op.bias, &op.in, &op.out});
        run_both(on_device, op);
        return by_rows("NORM", on_device.out, op.out, op.rows, op.width);
    }

    Finding operator()(const Blend& on_device) {
        Blend op = on_device;
        move_to_host(op.norm);
        move_to_host({&op.row_scales, &op.in, &op.addend, &op.out});
        run_both(on_device, op);
        const Region found = fetch(on_device.out);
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
        move_to_host({&op.table.data, &op.indices, &op.out});
        run_both(on_device, op);
        return by_rows("GET_ROWS", on_device.out, op.out, op.rows, op.table.width);
    }

    /// A model's tables are plain floats.
    Finding operator()(const SetRows& on_device) {
        SetRows op = on_device;
        move_to_host({&op.table.data, &op.indices, &op.in});
        run_both(on_device, op);
        return by_rows("SET_ROWS", on_device.table.data, op.table.data, op.table.rows, op.table.width);
    }

    Finding operator()(const Im2Col& on_device) {
        Im2Col op = on_device;
        move_to_host({&op.patches.images, &op.out});
        run_both(on_device, op);
        return by_rows(op.patches.has_depth() ? "IM2COL_3D" : "IM2COL", on_device.out, op.out, op.patches.total(),
                       op.patches.values());
    }

    Finding operator()(const Pool2d& on_device) {
        Pool2d op = on_device;
        move_to_host({&op.patches.images, &op.out});
        run_both(on_device, op);
        const uint32_t width = op.patches.width.outputs();
        return by_rows("POOL_2D", on_device.out, op.out, op.patches.total() / width, width);
    }

    /// With a selection bias, rounding may decide a near tie. A row is then judged with its own choice a little
    /// favoured.
    Finding operator()(const Route& on_device) {
        Route op = on_device;
        move_to_host({&op.selection_bias, &op.logits, &op.ids, &op.weights});
        run_both(on_device, op);
        const Region found = fetch(on_device.ids);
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
            weights = {on_host(weights.matrix), fetch(weights.bias), fetch(weights.scales)};
        });
        move_to_host({&op.ids, &op.shares, &op.in, &op.out});
        for (Region* working : {&op.products, &op.hidden, &op.answers}) *working = host_->allocate(working->bytes);
        const Region before = op.residual ? copy_of(op.out) : Region{};
        run_both(on_device, op);
        const Region found = fetch(on_device.out);
        take_off(before, 1, {found, op.out});
        return {"MOE_BLOCK",
                fmt::format("{}:{} x{}, {} of {} experts, {} rows", op.gate.matrix.format->name, op.hidden_width(),
                            op.width(), op.used, op.experts, op.rows),
                host_error(found, op.out, op.rows, op.width())};
    }

    Finding operator()(const SumExperts& on_device) {
        SumExperts op = on_device;
        move_to_host({&op.weights, &op.in, &op.out});
        const Region before = op.residual ? copy_of(op.out) : Region{};
        run_both(on_device, op);
        const Region found = fetch(on_device.out);
        take_off(before, 1, {found, op.out});
        return {"MOE_SUM", fmt::format("{} rows of {}, {} experts", op.rows, op.width, op.used),
                host_error(found, op.out, op.rows, op.width)};
    }

    /// Only the states that the runs name are copied, and the host numbers them anew.
    Finding operator()(const DeltaNet& on_device) {
        DeltaNet op = on_device;
        const DeltaShape& shape = op.shape;
        move_to_host({&op.taps, &op.decays, &op.step_bias, &op.norm.weight, &op.in, &op.runs, &op.run_states, &op.out});
        const std::vector<uint32_t> used = renumber_states(op);
        const auto fetch_states = [&] {
            const uint64_t bytes = shape.state_bytes();
            const Region copy = host_->allocate(used.size() * bytes);
            for (size_t i = 0; i < used.size(); ++i) {
                device_.read(on_device.states.slice(used[i] * bytes, bytes), bytes_of(copy.slice(i * bytes, bytes)));
            }
            device_.finish();
            return copy;
        };
        op.states = fetch_states();
        run_both(on_device, op);

        const std::string name =
            fmt::format("{}/{} heads of {}, {} rows", shape.value_heads, shape.key_heads, shape.head_size, op.rows);
        Finding out{"DELTA_NET", name, row_error(on_device.out, op.out, op.rows, shape.value_width())};
        if (!out.agrees()) return out;
        const Region found = fetch_states();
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
        move_to_host({&op.data});
        run_both(on_device, op);
        return by_rows("HADAMARD", on_device.data, op.data, op.rows, op.width);
    }

    Finding operator()(const Matmul& on_device) {
        Matmul op = on_device;
        std::vector<std::string> segments;
        for (Matrix& segment : op.segments) {
            segment = on_host(segment);
            segments.push_back(fmt::format("{}:{}", segment.format->name, segment.rows));
        }
        move_to_host(op.norm);
        move_to_host({&op.bias, &op.in, &op.out});
        const bool residual = op.epilogue == Epilogue::kResidual;
        const Region before = residual ? fetch(on_device.out) : Region{};
        run_both(on_device, op);

        const Region found = fetch(on_device.out);
        take_off(before, 1, {found, op.out});
        const char* epilogue = is_gate(op.epilogue) ? " gate" : "";
        return {"MUL_MAT",
                fmt::format("{} x{}{}{}, {} rows", fmt::join(segments, "+"), op.columns(), op.norm ? " norm" : "",
                            residual ? " residual" : epilogue, op.rows),
                op.out_width() == 1 ? logit_error(found, op.out, op.rows)
                                    : host_error(found, op.out, op.rows, op.out_width())};
    }

    Finding operator()(const RotateAndCache& on_device) {
        const RotateAndCache op = on_host(on_device);
        run_both(on_device, op);
        Finding queries{"ROPE", describe(op.heads, op.rows),
                        row_error(on_device.queries, op.queries, op.rows, op.heads.query * op.heads.size)};
        if (op.heads.kv == 0 || !queries.agrees()) return queries;
        return compare_cells(on_host(on_device.cache, op.heads, op.rows), op);
    }

    /// After a fused rotation the reference attends over the device's cache, so that its rounding is no error here.
    Finding operator()(const Attention& on_device) {
        Attention op = on_device;
        std::optional<RotateAndCache> rotation = std::exchange(op.rotation, std::nullopt);
        if (rotation) {
            rotation = on_host(*rotation);
            run_on(*host_, *rotation);
        }
        op.queries = rotation ? rotation->queries : fetch(op.queries);
        move_to_host({&op.runs, &op.sinks, &op.out});
        run_on(device_, on_device);
        op.cache = on_host(op.cache, op.heads, op.rows);
        if (rotation) {
            if (Finding cells = compare_cells(op.cache, *rotation); !cells.agrees()) return cells;
        }
        run_on(*host_, op);
        return {"FLASH_ATTN", describe(op.heads, op.rows),
                row_error(on_device.out, op.out, op.rows, op.heads.query * op.heads.size)};
    }

    /// A token is right if the reference draws it with the settings as they are, or as rounding may have made them.
    Finding operator()(const Sample& on_device) {
        Sample op = on_device;
        move_to_host({&op.logits, &op.draws, &op.biases, &op.recent, &op.latest, &op.out, &op.masks});
        run_on(device_, on_device);
        const Region found = fetch(on_device.out);
        const Region found_latest = fetch(on_device.latest);
        std::vector<bool> wrong(op.rows, true);
        for (const float nudge : {1.0F, 0.9999F, 1.0001F}) {
            Sample nudged = op;
            nudged.latest = copy_of(op.latest);
            nudged.draws = copy_of(op.draws);
            const std::span<Draw> draws = elements<Draw>(nudged.draws, 0, op.rows);
            for (Draw& draw : draws) {
                draw.temperature *= nudge;
                draw.top_p *= draw.top_p < 1 ? nudge : 1;
                draw.min_p = std::min(draw.min_p * nudge, 1.0F);
            }
            run_on(*host_, nudged);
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
        move_to_host({&op.logits, &op.chosen, &op.out});
        run_both(on_device, op);
        const Region found = fetch(on_device.out);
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
        run_on(device_, on_device);
        run_on(*host_, op);
    }

    /// A large residual would hide a wrong term. A little of it stays, as an allowance for rounding the sum.
    static void take_off(Region residual, double scale, std::initializer_list<Region> sums) {
        for (uint64_t i = 0; i < residual.bytes / sizeof(float); ++i) {
            const double most = element<float>(residual, i) * scale * (1 - 0x1p-14);
            for (const Region sum : sums) element<float>(sum, i) = static_cast<float>(element<float>(sum, i) - most);
        }
    }

    /// The op with a few roundings' worth more bias for these experts, and most for the first.
    Route favouring(Route op, std::span<const uint32_t> ids) {
        op.selection_bias = copy_of(op.selection_bias);
        for (size_t s = 0; s < ids.size(); ++s) {
            if (ids[s] >= op.experts) continue;
            float& bias = element<float>(op.selection_bias, ids[s]);
            bias += 1e-6F * static_cast<float>(ids.size() - s) * std::max(1.0F, std::abs(bias));
        }
        return op;
    }

    /// Numbers the states of an op on the host from 0, and returns their former numbers.
    static std::vector<uint32_t> renumber_states(const DeltaNet& op) {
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

    Region fetch(Region region) {
        if (region.empty()) return {};
        const Region copy = host_->allocate(region.bytes);
        device_.read(region, bytes_of(copy));
        device_.finish();
        return copy;
    }

    Region copy_of(Region on_host) {
        const Region copy = host_->allocate(on_host.bytes);
        host_->write(copy, bytes_of(on_host));
        return copy;
    }

    void move_to_host(std::initializer_list<Region*> regions) {
        for (Region* region : regions) *region = fetch(*region);
    }

    void move_to_host(std::optional<RmsNorm>& norm) {
        if (norm) move_to_host({&norm->weight});
    }

    Matrix on_host(const Matrix& matrix) {
        const ResultChecker::Weights& weights = weights_.at(address_of(matrix));
        place_ = weights.place;
        Matrix copy = host_->load(*matrix.format, matrix.rows, matrix.columns, weights.stored);
        copy.scale = matrix.scale;
        return copy;
    }

    RotateAndCache on_host(RotateAndCache op) {
        move_to_host(op.query_norm);
        move_to_host(op.key_norm);
        move_to_host({&op.frequencies, &op.coordinates, &op.qkv, &op.queries});
        op.cache = on_host(op.cache, op.heads, op.rows);
        return op;
    }

    /// Only the pages of the rows' sequences are copied, and the system supplies no memory for the others.
    PagedKv on_host(PagedKv cache, const Heads& heads, uint32_t rows) {
        move_to_host({&cache.places, &cache.page_lists});
        if (heads.kv == 0) return cache;
        std::set<uint64_t> pages;
        for (const RowPlace& place : elements<RowPlace>(cache.places, 0, rows)) {
            const auto own = elements<uint32_t>(cache.page_lists, place.first_page, place.position / kPageTokens + 1);
            pages.insert(own.begin(), own.end());
        }
        for (const auto& [half, type] :
             {std::pair(&cache.keys, cache.types.keys), {&cache.values, cache.types.values}}) {
            const uint64_t bytes = heads.kv * CacheLayout{type, heads.size}.slab_bytes();
            const Region copy = host_->allocate(half->bytes);
            for (const uint64_t page : pages) {
                if ((page + 1) * bytes > half->bytes) break;  // outside a window, an entry may be anything
                device_.read(half->slice(page * bytes, bytes), bytes_of(copy.slice(page * bytes, bytes)));
            }
            *half = copy;
        }
        device_.finish();
        return cache;
    }

    /// The keys and values that `op` has cached, against those in `found`. Both are on the host.
    static Finding compare_cells(const PagedKv& found, const RotateAndCache& op) {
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
                type == CacheType::kQ4 ? kQ4CacheTolerance : kTolerance};
        };
        const Finding keys = compare("keys", found.types.keys, &PagedKv::keys);
        return keys.agrees() ? compare("values", found.types.values, &PagedKv::values) : keys;
    }

    static double host_error(Region found, Region wanted, uint64_t rows, uint32_t width) {
        return worst_row_error(elements<float>(found, 0, rows * width), elements<float>(wanted, 0, rows * width),
                               width);
    }

    /// A product with one output is the logit of a gate. That may be near 0 by chance, so it counts as at least 1.
    static double logit_error(Region found, Region wanted, uint32_t rows) {
        double worst = 0;
        for (uint32_t row = 0; row < rows; ++row) {
            const std::array ours{element<float>(found, row), 1.0F};
            const std::array theirs{element<float>(wanted, row), 1.0F};
            worst = std::max(worst, worst_row_error(ours, theirs, ours.size()));
        }
        return worst;
    }

    double row_error(Region on_device, Region wanted, uint32_t rows, uint32_t width) {
        return host_error(fetch(on_device), wanted, rows, width);
    }

    Finding by_rows(const char* name, Region on_device, Region wanted, uint32_t rows, uint32_t width) {
        return {name, fmt::format("{} rows of {}", rows, width), row_error(on_device, wanted, rows, width)};
    }

    Executor& device_;
    std::unique_ptr<Executor> host_;
    const std::map<uint64_t, ResultChecker::Weights>& weights_;
    std::string& place_;
};

}  // namespace

ResultChecker::ResultChecker(Executor& device, uint32_t threads)
    : device_(device), threads_(threads > 0 ? threads : usable_cores()) {}

ResultChecker::~ResultChecker() {
    spdlog::info("--check-results: {} ops on {} agreed with the reference; the worst used {:.2g} of its tolerance",
                 agreed_, device_.name(), worst_);
}

void ResultChecker::add_weights(const Matrix& loaded, std::span<const std::byte> stored, std::string place) {
    weights_[address_of(loaded)] = {stored, std::move(place)};
}

void ResultChecker::run(std::span<const Op> ops) {
    std::string place = "the output layer";  // the only part that begins without a matrix
    for (size_t i = 0; i < ops.size(); ++i) {
        Comparison comparison(device_, threads_, weights_, place);
        const Finding finding = std::visit(comparison, ops[i]);
        if (!finding.agrees()) {
            fail(
                "--check-results: {} diverges in {}, at op {} of the step: {} {}; kernels {}; error {:.3g}, "
                "tolerance {:.3g}",
                device_.name(), place, i + 1, finding.op, finding.shape, fmt::join(kernels_of(device_, ops[i]), ", "),
                finding.error, finding.tolerance);
        }
        ++agreed_;
        if (finding.error > 0) worst_ = std::max(worst_, finding.error / finding.tolerance);
    }
}

}  // namespace vkserve::selftest
