// The products of experts. Tokens choose their experts evenly.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "bench/sweeps/sweeps.h"

namespace vkserve::gpu::sweeps {
namespace {

std::vector<uint32_t> choose_experts(uint64_t tokens, uint32_t experts, uint32_t used, std::mt19937& random) {
    std::vector<uint32_t> all(experts);
    std::iota(all.begin(), all.end(), 0);
    std::vector<uint32_t> ids;
    while (ids.size() < tokens * used) std::ranges::sample(all, std::back_inserter(ids), used, random);
    return ids;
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

/// Each op has ids and inputs of its own, so its time includes sorting and narrowing.
void sweep_projection(Executor& executor, const Experts& product, const Counts& token_counts) {
    const ExpertsSize& size = product.size;
    const uint64_t most_tokens = std::ranges::max(token_counts);
    const uint32_t weight_rows = size.experts * size.outputs;
    const auto weights = noise(weight_rows * product.format->row_bytes(size.columns));
    std::mt19937 random(1);
    ops::ExpertMatmul op{.shared_input = product.shared_input,
                         .out = executor.allocate(most_tokens * size.used * size.outputs * 4),
                         .experts = size.experts,
                         .used = size.used,
                         .narrows = true};
    std::vector<ops::Op> ops;
    while (ops.size() < 4) {
        op.ids = upload(executor, choose_experts(most_tokens, size.experts, size.used, random));
        op.in = upload(executor, noise(most_tokens * (op.shared_input ? 1 : size.used) * size.columns * 4));
        op.weights = load_noise(executor, *product.format, weight_rows, size.columns, weights);
        ops.emplace_back(op);
    }
    for (const uint32_t tokens : token_counts) {
        for (ops::Op& one : ops) std::get<ops::ExpertMatmul>(one).rows = tokens;
        race(executor, fmt::format("{} {}", product.name, tokens), ops, expert_variants(executor));
    }
}

/// Named split/tiles. A workgroup has `crews` crews, each with a multiple of `tile_step` tiles.
std::vector<Variant> crew_variants(const vk::Snapshot& device, std::optional<CrewTiling> Tuning::* kernel,
                                   uint32_t crews, uint32_t tile_step) {
    std::vector<Variant> variants;
    for (const uint32_t split : {1U, 2U, 3U, 4U, 6U, 8U, 12U, 16U, 24U}) {
        if (crews * split * device.features.subgroup_size > device.limits.threads) break;
        for (uint32_t tiles = tile_step; tiles <= 4 * tile_step; tiles += tile_step) {
            variants.push_back({fmt::format("{}/{}", split, tiles)});
            variants.back().tuning.*kernel = CrewTiling{split, tiles};
        }
    }
    return variants;
}

struct Block {
    const char* name;
    const Format* gate;
    const Format* down;
    uint32_t width, hidden, experts, used;
};

/// All ops have the same weights, of which a few tokens read too little for a cache to keep it until their next turn.
void sweep_block(Executor& executor, const Block& block, const Counts& counts) {
    const auto load = [&](const Format& format, uint32_t outputs, uint32_t columns) {
        const uint32_t rows = block.experts * outputs;
        return ops::ExpertWeights{load_noise(executor, format, rows, columns, noise(rows * format.row_bytes(columns)))};
    };
    const uint64_t tokens = std::ranges::max(counts);
    const uint64_t slots = tokens * block.used;
    ops::ExpertBlock op{.gate = load(*block.gate, block.hidden, block.width),
                        .up = load(*block.gate, block.hidden, block.width),
                        .down = load(*block.down, block.width, block.hidden),
                        .shares = upload(executor, noise(slots * 4)),
                        .in = upload(executor, noise(tokens * block.width * 4)),
                        .out = executor.allocate(tokens * block.width * 4),
                        .products = executor.allocate(2 * slots * block.hidden * 4),
                        .hidden = executor.allocate(slots * block.hidden * 4),
                        .answers = executor.allocate(slots * block.width * 4),
                        .experts = block.experts,
                        .used = block.used};
    std::mt19937 random(1);
    std::vector<ops::Op> ops;
    while (ops.size() < 16) {
        op.ids = upload(executor, choose_experts(tokens, block.experts, block.used, random));
        ops.emplace_back(op);
    }
    const vk::Snapshot& device = executor.snapshot();
    for (const uint32_t rows : counts) {
        for (ops::Op& one : ops) std::get<ops::ExpertBlock>(one).rows = rows;
        const auto title = [&](const char* what) { return fmt::format("{} {} {}", block.name, what, rows); };
        race(executor, title("gate"), ops, crew_variants(device, &Tuning::expert_gate, 1, 2));
        race(executor, title("down"), ops, crew_variants(device, &Tuning::expert_down, block.used, 1));
        const ExpertsSize size{block.hidden,  block.width, rows,
                               block.experts, block.used,  !block.gate->codebook.empty()};
        if (executor.ladder().matrix_products.empty()) continue;
        // This gives the down projection the gate's tiling too.
        race(executor, title("parts"), ops,
             {{"matrices", {.experts = expert_matrix_tiling(device, executor.ladder(), size)}}});
    }
}

}  // namespace

void sweep_experts(Executor& executor, const Counts& counts) {
    for (const Experts& product : {Experts{"qwen3 gate", &formats::q4_k, {768, 2048, 0, 128, 8}, true},
                                   Experts{"qwen3 down", &formats::q6_k, {2048, 768, 0, 128, 8}, false},
                                   Experts{"qwen3 gate iq2", &formats::iq2_xs, {768, 2048, 0, 128, 8}, true},
                                   Experts{"qwen3 gate iq3", &formats::iq3_s, {768, 2048, 0, 128, 8}, true},
                                   Experts{"qwen3 gate iq4", &formats::iq4_xs, {768, 2048, 0, 128, 8}, true},
                                   Experts{"gpt-oss gate", &formats::mxfp4, {2880, 2880, 0, 32, 4}, true},
                                   Experts{"gemma4 gate+up", &formats::q4_k, {1408, 2816, 0, 128, 8}, true}}) {
        sweep_projection(executor, product, counts);
    }
}

void sweep_expert_blocks(Executor& executor, const Counts& counts) {
    using namespace formats;
    for (const Block& block :
         {Block{"qwen3", &q4_k, &q4_k, 2048, 768, 128, 8}, Block{"qwen3 q6", &q6_k, &q6_k, 2048, 768, 128, 8},
          Block{"gpt-oss", &mxfp4, &mxfp4, 2880, 2880, 32, 4}, Block{"mixtral", &q4_k, &q6_k, 4096, 14336, 8, 2}}) {
        sweep_block(executor, block, counts);
    }
}

}  // namespace vkserve::gpu::sweeps
