// Times every tiling of the fast kernels on Llama 3 8B's shapes, to inform engine/gpu/tiling.cpp.
//
//     sweep_kernels DEVICE products TOKENS...
//     sweep_kernels DEVICE FORMAT TOKENS...                     the same, with all weights in a format such as IQ2_XS
//     sweep_kernels DEVICE experts TOKENS...                    on the shapes of three models with experts
//     sweep_kernels DEVICE attention SEQUENCES,ROWS,DEPTH...
//     sweep_kernels DEVICE delta VALUE_HEADS,SEQUENCES,ROWS...  Qwen3.5's delta net
//
// Each line gives the present choice and then the fastest tilings, in microseconds an op with its barriers.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <numeric>
#include <random>
#include <sstream>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/gpu/executor.h"

namespace vkserve::gpu {
namespace {

constexpr uint64_t kRotatedBytes = 256 << 20;  // well past any L2 cache
constexpr size_t kShown = 7;

struct Variant {
    std::string name;
    Tuning tuning;
    double microseconds = 0;
};

double time_run(Executor& executor, const std::shared_ptr<ops::Program>& program, int runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) executor.run(program);
    executor.finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

void race(Executor& executor, const std::string& title, const std::vector<ops::Op>& ops,
          std::vector<Variant> variants) {
    variants.insert(variants.begin(), {"now"});
    std::vector<std::vector<Stage>> lowered;
    std::vector<Stage> all;
    for (const Variant& variant : variants) {
        executor.set_tuning(variant.tuning);
        std::ranges::copy(lowered.emplace_back(executor.lower(ops)), std::back_inserter(all));
    }
    executor.build(all);
    for (size_t i = 0; i < variants.size(); ++i) {
        const auto program = executor.record(std::move(lowered[i]));
        const double once = time_run(executor, program, i == 0 ? 20 : 1);  // the first also raises the clocks
        const double seconds = time_run(executor, program, std::clamp(static_cast<int>(0.01 / once), 1, 100));
        variants[i].microseconds = seconds * 1e6 / static_cast<double>(ops.size());
    }
    std::ranges::sort(variants.begin() + 1, variants.end(), {}, &Variant::microseconds);
    variants.resize(std::min(variants.size(), 1 + kShown));
    fmt::print("{:<16}", title);
    for (const Variant& variant : variants) fmt::print(" {}={:.1f}", variant.name, variant.microseconds);
    fmt::print("\n");
}

/// Random bits that are small numbers, whether they are read as halves or as floats.
std::vector<std::byte> noise(uint64_t bytes) {
    std::mt19937_64 random(1);
    std::vector<std::byte> data(round_up(bytes, 8));
    for (size_t at = 0; at < data.size(); at += 8) {
        const uint64_t word = (random() & 0x83ff83ff83ff83ffULL) | 0x1000100010001000ULL;
        std::memcpy(&data[at], &word, sizeof word);
    }
    data.resize(bytes);
    return data;
}

template <typename T>
ops::Region upload(Executor& executor, const std::vector<T>& values) {
    const ops::Region region = executor.allocate(values.size() * sizeof(T));
    executor.write(region, std::as_bytes(std::span(values)));
    return region;
}

/// Named subgroups/tiles/passes.
std::vector<Variant> one_row_variants(const vk::Snapshot& device, uint32_t tokens, uint32_t columns, bool gated) {
    std::vector<Variant> variants;
    for (const uint32_t subgroups : {4U, 8U, 14U, 16U, 28U, 32U}) {
        const uint32_t threads = subgroups * device.features.subgroup_size;
        for (uint32_t tiles = gated ? 2 : 1; tiles <= 4 && threads <= device.limits.threads; tiles *= 2) {
            for (const uint32_t passes : {1U, 2U, 3U, 4U, 6U, 7U, 14U}) {
                const OneRowTiling tiling{subgroups, tiles, passes};
                if (passes > 1 && 4 * threads < columns) continue;
                if (shared_bytes(tokens, tiling) + kMostCodebookBytes > device.limits.shared_bytes) continue;
                variants.push_back({fmt::format("{}/{}/{}", subgroups, tiles, passes), {.one_row = tiling}});
            }
        }
    }
    return variants;
}

/// Named N:subgroups/split/AxB.
std::vector<Variant> matrix_variants(const Executor& executor, uint32_t tokens, bool gated) {
    std::vector<Variant> variants;
    const auto consider = [&](const MatrixTiling& t) {
        const vk::MatrixShape shape = executor.ladder().matrix_products[t.shape].shape;
        const uint32_t at_once = t.b_tiles * shape.n;
        const bool sensible = (t.shape == 0 || tokens <= shape.n) &&
                              at_once <= std::max(std::bit_ceil(tokens), shape.n) &&
                              at_once >= std::min(tokens / 2, 64U) && t.split * tokens <= 1024 &&
                              (tokens > 32 || t.split > 1) && (t.subgroups <= 8 || tokens <= 32);
        if (!sensible || t.split > t.subgroups || (gated && t.a_tiles == 1)) return;
        if (shared_bytes(shape, t) + kMostCodebookBytes > executor.snapshot().limits.shared_bytes) return;
        variants.push_back(
            {fmt::format("{}:{}/{}/{}x{}", shape.n, t.subgroups, t.split, t.a_tiles, t.b_tiles), {.matrix = t}});
    };
    for (uint32_t shape = 0; shape < executor.ladder().matrix_products.size(); ++shape) {
        for (uint32_t subgroups = 4; subgroups <= 16; subgroups *= 2) {
            for (uint32_t split = 1; split <= 16; split *= 2) {
                for (uint32_t a_tiles = 1; a_tiles <= 2; ++a_tiles) {
                    for (uint32_t b = 1; b <= 4; ++b) consider({shape, subgroups, split, a_tiles, b});
                }
            }
        }
    }
    return variants;
}

struct Product {
    const char* name;
    const Format* format;
    uint32_t outputs;
    uint32_t columns;
    ops::Epilogue epilogue;
};

void sweep_product(Executor& executor, const Product& product, const std::vector<uint32_t>& token_counts) {
    const bool gated = product.epilogue == ops::Epilogue::kSiluGate;
    const uint64_t most_tokens = std::ranges::max(token_counts);
    const auto weights = noise(product.outputs * product.format->row_bytes(product.columns));
    ops::Matmul op{.epilogue = product.epilogue,
                   .in = upload(executor, noise(most_tokens * product.columns * 4)),
                   .out = executor.allocate(most_tokens * product.outputs * 4)};
    if (product.epilogue != ops::Epilogue::kResidual) op.norm = {upload(executor, noise(product.columns * 4)), 1e-5F};
    std::vector<ops::Op> ops;
    for (uint64_t bytes = 0; bytes < kRotatedBytes; bytes += op.segments.size() * weights.size()) {
        op.segments.resize(gated ? 2 : 1);
        for (ops::Matrix& segment : op.segments) {
            segment = executor.load(*product.format, product.outputs, product.columns, weights);
            segment.fits_half = true;
            segment.typical = segment.bound;
        }
        ops.emplace_back(op);
    }
    for (const uint32_t tokens : token_counts) {
        if (product.outputs > 100000 && tokens > 256) continue;  // the head sees only the rows that are sampled
        for (ops::Op& one : ops) std::get<ops::Matmul>(one).rows = tokens;
        race(executor, fmt::format("{} {}", product.name, tokens), ops,
             tokens <= kOneRowTokens ? one_row_variants(executor.snapshot(), tokens, product.columns, gated)
                                     : matrix_variants(executor, tokens, gated));
    }
}

/// Named N:subgroups/split/AxB.
std::vector<Variant> expert_variants(const Executor& executor) {
    constexpr uint32_t kRosterBytes = 512;  // see shaders/experts/matrix.comp
    std::vector<Variant> variants;
    const auto consider = [&](const MatrixTiling& t) {
        const vk::MatrixShape shape = executor.ladder().matrix_products[t.shape].shape;
        const uint32_t bytes = shared_bytes(shape, t) + kMostCodebookBytes + kRosterBytes;
        if (t.b_tiles > 1 && (t.shape > 0 || t.a_tiles == 1)) return;
        if (bytes > executor.snapshot().limits.shared_bytes) return;
        variants.push_back(
            {fmt::format("{}:{}/{}/{}x{}", shape.n, t.subgroups, t.split, t.a_tiles, t.b_tiles), {.experts = t}});
    };
    for (uint32_t shape = 0; shape < executor.ladder().matrix_products.size(); ++shape) {
        for (uint32_t subgroups = 4; subgroups <= 8; subgroups *= 2) {
            for (uint32_t split = 1; split <= 4; split *= 2) {
                for (uint32_t a_tiles = 1; a_tiles <= 2; ++a_tiles) {
                    for (uint32_t b = 1; b <= 4; ++b) consider({shape, subgroups, split, a_tiles, b});
                }
            }
        }
    }
    return variants;
}

struct Experts {
    const char* name;
    const Format* format;
    ExpertsSize size;  // without its tokens
    bool shared_input;
};

/// Tokens choose their experts evenly. Each op has ids and inputs of its own, so its time includes sorting and
/// narrowing.
void sweep_experts(Executor& executor, const Experts& product, const std::vector<uint32_t>& token_counts) {
    const ExpertsSize& size = product.size;
    const uint64_t most_tokens = std::ranges::max(token_counts);
    const uint32_t weight_rows = size.experts * size.outputs;
    const auto weights = noise(weight_rows * product.format->row_bytes(size.columns));
    std::mt19937 random(1);
    std::vector<uint32_t> all(size.experts);
    std::iota(all.begin(), all.end(), 0);
    ops::ExpertMatmul op{.shared_input = product.shared_input,
                         .out = executor.allocate(most_tokens * size.used * size.outputs * 4),
                         .experts = size.experts,
                         .used = size.used,
                         .narrows = true};
    std::vector<ops::Op> ops;
    while (ops.size() < 4) {
        std::vector<uint32_t> ids;
        while (ids.size() < most_tokens * size.used)
            std::ranges::sample(all, std::back_inserter(ids), size.used, random);
        op.ids = upload(executor, ids);
        op.in = upload(executor, noise(most_tokens * (op.shared_input ? 1 : size.used) * size.columns * 4));
        op.weights = executor.load(*product.format, weight_rows, size.columns, weights);
        op.weights.fits_half = true;
        op.weights.typical = op.weights.bound;
        ops.emplace_back(op);
    }
    for (const uint32_t tokens : token_counts) {
        for (ops::Op& one : ops) std::get<ops::ExpertMatmul>(one).rows = tokens;
        race(executor, fmt::format("{} {}", product.name, tokens), ops, expert_variants(executor));
    }
}

/// Named subgroups/workgroups.
std::vector<Variant> decode_variants(const Executor& executor, ops::Heads heads) {
    const vk::Snapshot& device = executor.snapshot();
    std::vector<Variant> variants;
    for (const uint32_t subgroups : {2U, 4U, 8U}) {
        for (const uint32_t halves : {1U, 2U, 4U, 8U}) {
            const DecodeTiling tiling{subgroups, ceil_div(halves * device.cores, 2U)};
            const uint32_t bytes = shared_bytes(executor.ladder().decode_attention.value(), heads, tiling);
            if (bytes > device.limits.shared_bytes) continue;
            variants.push_back({fmt::format("{}/{}", subgroups, tiling.workgroups), {.decode = tiling}});
        }
    }
    return variants;
}

/// Named subgroups/keys/workgroups.
std::vector<Variant> attention_variants(const Executor& executor, ops::Heads heads) {
    const vk::Snapshot& device = executor.snapshot();
    std::vector<Variant> variants;
    for (const uint32_t subgroups : {2U, 4U}) {
        for (const uint32_t keys : {32U, 48U, 64U}) {
            for (const uint32_t each : {1U, 2U, 4U}) {
                const AttentionTiling tiling{subgroups, keys, each * device.cores};
                const uint32_t bytes = shared_bytes(executor.ladder().matrix_attention.value(), heads.size, tiling);
                if (bytes > device.limits.shared_bytes) continue;
                variants.push_back(
                    {fmt::format("{}/{}/{}", subgroups, keys, tiling.workgroups), {.attention = tiling}});
            }
        }
    }
    return variants;
}

void sweep_attention(Executor& executor, uint32_t sequences, uint32_t rows, uint32_t depth) {
    const ops::Heads heads{32, 8, 128};
    const uint32_t pages = ceil_div(depth + rows, kPageTokens);
    std::vector<uint32_t> page_lists(sequences * pages);
    std::iota(page_lists.begin(), page_lists.end(), 0);
    std::vector<ops::RowPlace> places;
    std::vector<ops::RowRun> runs;
    for (uint32_t sequence = 0; sequence < sequences; ++sequence) {
        runs.push_back({sequence * rows, rows});
        for (uint32_t row = 0; row < rows; ++row) places.push_back({depth + row, sequence * pages});
    }
    const uint64_t query_bytes = places.size() * heads.query * heads.size * 4;
    ops::Attention op{.heads = heads,
                      .queries = upload(executor, noise(query_bytes)),
                      .cache = {.places = upload(executor, places), .page_lists = upload(executor, page_lists)},
                      .runs = upload(executor, runs),
                      .out = executor.allocate(query_bytes),
                      .rows = sequences * rows,
                      .run_count = sequences,
                      .max_run = rows,
                      .max_context = std::bit_ceil(depth + rows)};
    const auto cells = noise(page_lists.size() * kPageTokens * heads.kv * heads.size * 2);
    std::vector<ops::Op> ops;
    while (ops.size() * 2 * cells.size() < kRotatedBytes && ops.size() < 128) {
        op.cache.keys = upload(executor, cells);
        op.cache.values = upload(executor, cells);
        ops.emplace_back(op);
    }
    const auto variants = rows == 1 ? decode_variants(executor, heads) : attention_variants(executor, heads);
    race(executor, fmt::format("{}x{} at {}", sequences, rows, depth), ops, variants);
}

/// Named rows/columns/threads.
std::vector<Variant> delta_variants(const vk::Snapshot& device, uint32_t head_size) {
    std::vector<Variant> variants;
    for (const uint32_t rows : {16U, 32U}) {
        for (const uint32_t columns : {16U, 32U, 64U}) {
            for (const uint32_t threads : {64U, 128U, 256U}) {
                const DeltaTiling tiling{rows, columns, threads};
                if (!can_take(device, head_size, tiling)) continue;
                variants.push_back({fmt::format("{}/{}/{}", rows, columns, threads), {.delta = tiling}});
            }
        }
    }
    return variants;
}

void sweep_delta(Executor& executor, uint32_t value_heads, uint32_t sequences, uint32_t rows) {
    const ops::DeltaShape shape{16, value_heads, 128, 4};
    const auto floats = [&](uint64_t count) { return upload(executor, noise(count * 4)); };
    std::vector<ops::RowRun> runs;
    std::vector<ops::RunStates> states;
    for (uint32_t sequence = 0; sequence < sequences; ++sequence) {
        runs.push_back({sequence * rows, rows});
        states.push_back({sequence, sequence, ops::RunStates::kNone, rows});
    }
    const uint64_t all_rows = uint64_t{sequences} * rows;
    const ops::DeltaNet op{.shape = shape,
                           .taps = floats(uint64_t{shape.channels()} * shape.taps),
                           .decays = upload(executor, std::vector(value_heads, -0.1F)),
                           .step_bias = floats(value_heads),
                           .norm = {floats(shape.head_size), 1e-6F},
                           .in = floats(all_rows * shape.input_width()),
                           .runs = upload(executor, runs),
                           .run_states = upload(executor, states),
                           .states = floats(sequences * shape.state_values()),
                           .out = floats(all_rows * shape.value_width()),
                           .rows = sequences * rows,
                           .run_count = sequences};
    const std::vector<ops::Op> ops(4, op);
    const std::string title = fmt::format("{} heads {}x{}", value_heads, sequences, rows);
    race(executor, title, ops, {{"scan", {.delta = DeltaTiling{.least_rows = UINT32_MAX}}}});
    race(executor, title, ops, delta_variants(executor.snapshot(), shape.head_size));
}

std::vector<uint32_t> numbers_in(const std::string& list) {
    std::vector<uint32_t> numbers;
    std::istringstream stream(list);
    for (std::string number; std::getline(stream, number, ',');) numbers.push_back(std::stoul(number));
    return numbers;
}

const Format* format_named(std::string_view name) {
    const auto found = std::ranges::find(all_formats(), name, &Format::name);
    return found == all_formats().end() ? nullptr : *found;
}

void sweep(const std::vector<std::string>& words) {
    const Format* only = words.size() < 3 ? nullptr : format_named(words[1]);
    if (words.size() < 3 || (words[1] != "products" && words[1] != "experts" && words[1] != "attention" &&
                             words[1] != "delta" && only == nullptr)) {
        fail(
            "usage: sweep_kernels DEVICE products TOKENS... | FORMAT TOKENS... | experts TOKENS... | "
            "attention SEQUENCES,ROWS,DEPTH... | delta VALUE_HEADS,SEQUENCES,ROWS...");
    }
    const auto executor = open_executor(words[0], "");
    std::vector<uint32_t> token_counts;
    for (const std::string& word : std::span(words).subspan(2)) {
        const std::vector<uint32_t> numbers = numbers_in(word);
        if (words[1] == "attention") {
            sweep_attention(*executor, numbers.at(0), numbers.at(1), numbers.at(2));
        } else if (words[1] == "delta") {
            sweep_delta(*executor, numbers.at(0), numbers.at(1), numbers.at(2));
        } else {
            token_counts.push_back(numbers.at(0));
        }
    }
    if (token_counts.empty()) return;
    if (words[1] == "experts") {
        for (const Experts& product : {Experts{"qwen3 gate", &formats::q4_k, {768, 2048, 0, 128, 8}, true},
                                       Experts{"qwen3 down", &formats::q6_k, {2048, 768, 0, 128, 8}, false},
                                       Experts{"gpt-oss gate", &formats::mxfp4, {2880, 2880, 0, 32, 4}, true},
                                       Experts{"gemma4 gate+up", &formats::q4_k, {1408, 2816, 0, 128, 8}, true}}) {
            sweep_experts(*executor, product, token_counts);
        }
        return;
    }
    using enum ops::Epilogue;
    for (Product product :
         {Product{"qkv", &formats::q4_k, 6144, 4096, kStore}, Product{"output", &formats::q4_k, 4096, 4096, kResidual},
          Product{"gate+up", &formats::q4_k, 14336, 4096, kSiluGate},
          Product{"down", &formats::q4_k, 4096, 14336, kResidual},
          Product{"down q6", &formats::q6_k, 4096, 14336, kResidual},
          Product{"head q6", &formats::q6_k, 128256, 4096, kStore}}) {
        if (only != nullptr && product.format != &formats::q4_k) continue;
        if (only != nullptr) product.format = only;
        sweep_product(*executor, product, token_counts);
    }
}

}  // namespace
}  // namespace vkserve::gpu

int main(int argc, char** argv) {
    try {
        vkserve::gpu::sweep({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
    }
}
