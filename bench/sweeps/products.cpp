// The dense products.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "bench/sweeps/sweeps.h"
#include "engine/base/integers.h"

namespace vkserve::gpu::sweeps {
namespace {

/// Named subgroups/tiles/passes. The passes are those that leave a core one workgroup, or a few.
std::vector<Variant> one_row_variants(const vk::Snapshot& device, const ProductSize& size) {
    const uint32_t lanes = device.features.subgroup_size;
    const uint32_t steps = ceil_div(size.columns, 4 * lanes);
    std::set<uint32_t> even_shares;
    for (const uint32_t most : {4U, 8U, 10U, 12U, 16U, 20U, 24U, 32U}) {
        if (most * lanes <= device.limits.threads) even_shares.insert(ceil_div(steps, ceil_div(steps, most)));
    }
    std::vector<Variant> variants;
    for (const uint32_t subgroups : even_shares) {
        for (uint32_t tiles = size.gated ? 2 : 1; tiles <= 6; tiles += size.gated ? 2 : 1) {
            std::set<uint32_t> pass_counts{1};
            for (uint32_t each = 1; each <= 4 && tiles <= 4 && steps <= 3 * subgroups; ++each) {
                pass_counts.insert(ceil_div(size.weight_rows(), 8 * tiles * each * device.cores));
            }
            for (const uint32_t passes : pass_counts) {
                const OneRowTiling tiling{subgroups, tiles, passes};
                if (shared_bytes(size.tokens, tiling) + kMostCodebookBytes > device.limits.shared_bytes) continue;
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

/// Named subgroups/split/TILESxTOKENS. A split must neither leave most of the device idle nor fill it many times over.
std::vector<Variant> batch_variants(const vk::Snapshot& device, const ProductSize& size) {
    const uint32_t lanes = device.features.subgroup_size;
    std::vector<Variant> variants;
    const auto consider = [&](const BatchTiling& t) {
        const uint32_t teams = ceil_div(size.weight_rows(), 8 * t.tiles) * ceil_div(size.tokens, t.tokens);
        const uint32_t each_core = teams * t.split / device.cores;
        if ((each_core < 6 && t.split < 8) || (each_core > 40 && t.split > 1)) return;
        if (t.subgroups * lanes > device.limits.threads ||
            shared_bytes(lanes, *size.format, t) > device.limits.shared_bytes)
            return;
        variants.push_back({fmt::format("{}/{}/{}x{}", t.subgroups, t.split, t.tiles, t.tokens), {.batch = t}});
    };
    for (const auto& [tiles, tokens] : {std::pair(2U, 4U), {4, 4}, {2, 8}, {4, 8}, {2, 16}, {4, 16}, {2, 32}}) {
        if (tokens > std::max(size.tokens, 4U) || (size.tokens > 8 && tiles * tokens < (size.tokens > 16 ? 32 : 16)))
            continue;
        if (tokens == 4 && size.tokens > 8) continue;
        for (uint32_t split = 1; split <= (tiles * tokens <= 16 ? 16 : 8); split *= 2) {
            consider({std::max(split, 4U), split, tiles, tokens});
            if (split == 4 || (split == 1 && size.tokens > 64)) consider({8, split, tiles, tokens});
        }
    }
    return variants;
}

std::vector<Variant> variants_for(const Executor& executor, ProductSize size) {
    const vk::Snapshot& device = executor.snapshot();
    if (size.tokens <= kOneRowTokens) return one_row_variants(device, size);
    if (!executor.ladder().matrix_products.empty()) return matrix_variants(executor, size.tokens, size.gated);
    std::vector<Variant> variants = batch_variants(device, size);
    if (size.tokens <= 2 * kOneRowTokens) variants.push_back({"one-row", {.one_row = one_row_tiling(device, size)}});
    return variants;
}

struct Product {
    const char* name;
    const Format* format;
    uint32_t outputs;
    uint32_t columns;
    ops::Epilogue epilogue;
};

void sweep_product(Executor& executor, const Product& product, const Counts& token_counts) {
    const bool gated = is_gate(product.epilogue);
    const uint64_t most_tokens = std::ranges::max(token_counts);
    const auto weights = noise(product.outputs * product.format->row_bytes(product.columns));
    ops::Matmul op{.epilogue = product.epilogue,
                   .in = upload(executor, noise(most_tokens * product.columns * 4)),
                   .out = executor.allocate(most_tokens * product.outputs * 4)};
    if (product.epilogue != ops::Epilogue::kResidual) op.norm = {upload(executor, noise(product.columns * 4)), 1e-5F};
    std::vector<ops::Op> ops;
    for (uint64_t bytes = 0; bytes < kRotatedBytes && ops.size() < 64; bytes += op.segments.size() * weights.size()) {
        op.segments.resize(gated ? 2 : 1);
        for (ops::Matrix& segment : op.segments) {
            segment = load_noise(executor, *product.format, product.outputs, product.columns, weights);
        }
        ops.emplace_back(op);
    }
    std::vector<Race> races;
    for (const uint32_t tokens : token_counts) {
        if (product.outputs > 100000 && tokens > 256) continue;  // the head sees only the rows that are sampled
        for (ops::Op& one : ops) std::get<ops::Matmul>(one).rows = tokens;
        races.push_back({fmt::format("{} {}", product.name, tokens), ops,
                         variants_for(executor, {product.format, product.outputs, product.columns, tokens, gated})});
    }
    run_races(executor, std::move(races));
}

struct Model {
    std::string_view name;
    uint32_t width, projected, mixed, hidden, vocabulary;
};

}  // namespace

bool sweep_products(Executor& executor, std::string_view model, const Format* format, const Counts& counts) {
    static constexpr std::array kModels{
        Model{"llama3-8b", 4096, 6144, 4096, 14336, 128256}, Model{"qwen2.5-7b", 3584, 4608, 3584, 18944, 152064},
        Model{"gemma3-12b", 3840, 8192, 4096, 15360, 262208}, Model{"qwen3.5-27b", 5120, 16480, 6144, 17408, 248320},
        Model{"tiny", 256, 384, 256, 512, 1024}};
    const auto found = std::ranges::find(kModels, model, &Model::name);
    if (found == kModels.end()) return false;
    const auto [name, width, projected, mixed, hidden, vocabulary] = *found;
    using enum ops::Epilogue;
    const Format* usual = format != nullptr ? format : &formats::q4_k;
    std::vector<Product> products{{"input", usual, projected, width, kStore},
                                  {"output", usual, width, mixed, kResidual},
                                  {"gate+up", usual, hidden, width, kSiluGate},
                                  {"down", usual, width, hidden, kResidual}};
    if (format == nullptr) {
        products.insert(products.end(), {{"input q6", &formats::q6_k, projected, width, kStore},
                                         {"down q6", &formats::q6_k, width, hidden, kResidual},
                                         {"head q6", &formats::q6_k, vocabulary, width, kStore},
                                         {"router f32", &formats::f32, 128, width, kStore}});
    }
    for (const Product& product : products) sweep_product(executor, product, counts);
    return true;
}

}  // namespace vkserve::gpu::sweeps
