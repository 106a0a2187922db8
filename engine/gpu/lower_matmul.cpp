#include <algorithm>
#include <cmath>

#include "engine/gpu/lowering.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

/// Whether rows of `columns` floats can be read 16 bytes at a time.
bool aligned(uint32_t columns, ops::Region rows, ops::Region more = {}) {
    return columns % 4 == 0 && (rows.address | more.address) % 16 == 0;
}

ops::Region norm_weight(const ops::Matmul& op) { return op.norm ? op.norm->weight : ops::Region{}; }

kernels::Gate gate_of(const ops::Matmul& op) {
    if (!is_gate(op.epilogue)) return kernels::kNoGate;
    return op.epilogue == ops::Epilogue::kSiluGate ? kernels::kSiluGate : kernels::kGeluGate;
}

/// An op's launches run side by side, so they share one tiling: that of its largest segment's format, at its full size.
ProductSize whole_size(const ops::Matmul& op) {
    return {std::ranges::max(op.segments, {}, &ops::Matrix::rows).format, op.out_width(), op.columns(), op.rows,
            is_gate(op.epilogue)};
}

/// Whether `next` goes on where `matrix` ends, so that one launch can take both.
bool continues(const ops::Matrix& matrix, const ops::Matrix& next) {
    return next.format == matrix.format && next.scale == matrix.scale && matrix.rows % kTileRows == 0 &&
           next.data.address == matrix.data.address + matrix.data.bytes;
}

void append(std::vector<ops::Matrix>& matrices, const ops::Matrix& next, bool may_join) {
    if (!may_join || matrices.empty() || !continues(matrices.back(), next)) {
        matrices.push_back(next);
        return;
    }
    ops::Matrix& last = matrices.back();
    last.rows += next.rows;
    last.data.bytes += next.data.bytes;
    last.bound = std::max(last.bound, next.bound);
    last.typical = std::min(last.typical, next.typical);
}

}  // namespace

float power_of_two_above(float x) { return std::exp2(std::ceil(std::log2(x))); }

bool suits_subnormals(const ops::Matrix& matrix) {
    return matrix.format->quantized() && matrix.bound <= 1024 * matrix.typical;
}

/// The share of a Matmul that one launch takes.
struct Lowering::Product {
    ProductSize size;
    kernels::ProductArgs args;
    bool suits_subnormals;

    /// A workgroup takes this many tokens and this many outputs.
    template <typename Kernel>
    [[nodiscard]] Launch launch_with(const typename Kernel::Constants& constants, uint32_t tokens,
                                     uint32_t outputs) const {
        Launch made = launch<Kernel>(constants, args,
                                     {ceil_div(size.tokens, tokens), ceil_div(size.outputs, outputs), 1}, size.format);
        made.weight_rows = size.weight_rows();
        made.weight_columns = size.columns;
        made.weight_bytes = made.weight_rows * size.format->row_bytes(size.columns);
        made.work = {static_cast<double>(made.weight_rows) * size.columns * made.grid[0] * (tokens + kWorkOfAWeight)};
        return made;
    }
};

std::vector<Lowering::Product> Lowering::products_of(const ops::Matmul& op) {
    const bool gated = is_gate(op.epilogue);
    std::vector<ops::Matrix> joined;
    for (const ops::Matrix& segment : std::span(op.segments).first(gated ? 1 : op.segments.size())) {
        for (const ops::Matrix::Piece& piece : segment.pieces()) append(joined, piece.matrix, !gated);
    }
    // Of one format and shape with the gate, so in the same pieces.
    const auto up = gated ? op.segments[1].pieces() : std::vector<ops::Matrix::Piece>{};

    std::vector<Product> products;
    uint64_t offset = 0;  // bytes along a row of the result
    for (const ops::Matrix& matrix : joined) {
        products.push_back({{matrix.format, matrix.rows, matrix.columns, op.rows, gated},
                            {.weights = matrix.data.address,
                             .up_weights = gated ? up[products.size()].matrix.data.address : 0,
                             .source = op.in.address,
                             .factors = norm_weight(op).address,
                             .bias = op.bias.empty() ? 0 : op.bias.address + offset,
                             .result = op.out.address + offset,
                             .codebook = matrix.codebook,
                             .tile_bytes = static_cast<uint32_t>(tile_bytes(*matrix.format, matrix.columns)),
                             .outputs = matrix.rows,
                             .tokens = op.rows,
                             .result_stride = op.out_width(),
                             .residual = op.epilogue == ops::Epilogue::kResidual,
                             .epsilon = op.norm ? op.norm->epsilon : 0,
                             .weight_bound = power_of_two_above(matrix.bound),
                             .up_bound = power_of_two_above(op.segments.back().bound),
                             .weight_scale = matrix.scale,
                             .up_scale = op.segments.back().scale},
                            suits_subnormals(matrix) && (!gated || suits_subnormals(op.segments[1]))});
        offset += matrix.rows * sizeof(float);
    }
    return products;
}

void Lowering::lower(const ops::Matmul& op) {
    std::vector<Product> products = products_of(op);
    const bool matrices = !ladder_.matrix_products.empty() && std::ranges::all_of(op.segments, &ops::Matrix::fits_half);
    const bool tiled = ladder_.tiled_product && !ladder_.deterministic;
    // The one-row kernel reads the weights again for every two rows, which for a few beats the baseline alone.
    // No two of the kernels give the same bits, so a deterministic ladder keeps to one.
    const bool few_rows = op.rows <= kOneRowTokens * (matrices || tiled ? 1 : 4) || tuning_.one_row;
    const bool one_row = ladder_.deterministic ? !matrices : few_rows;
    Stage stage;
    if (ladder_.one_row && !tuning_.matrix && !tuning_.batch && one_row) {
        stage = one_row_products(op, products);
    } else if (matrices && !tuning_.batch) {
        stage = matrix_products(op, products);
    } else if (tiled) {
        stage = tiled_products(op, products);
    } else {
        stage = baseline_products(op, products);
    }
    stage.reads.push_back(op.bias);
    stage.writes.push_back(op.out);
    stages_.push_back(std::move(stage));
}

Stage Lowering::one_row_products(const ops::Matmul& op, std::vector<Product>& products) {
    Stage stage{.reads = {op.in, norm_weight(op)}};
    const uint32_t tokens = ladder_.deterministic ? kOneRowTokens : std::min(op.rows, kOneRowTokens);
    ProductSize whole = whole_size(op);
    whole.tokens = tokens;
    const OneRowTiling tiling = tuning_.one_row.value_or(one_row_tiling(device_, whole));
    for (const Product& product : products) {
        const ProductSize& size = product.size;
        stage.launches.push_back(product.launch_with<kernels::OneRowProduct>(
            {subgroups(tiling.subgroups), size.columns, aligned(size.columns, op.in, norm_weight(op)), gate_of(op),
             op.norm.has_value(), tiling.tiles, tiling.passes, tokens},
            tokens, tiling.passes * tiling.tiles * kTileRows / (size.gated ? 2 : 1)));
    }
    return stage;
}

// Each form of the activations has a tiling of its own.
Stage Lowering::tiled_products(const ops::Matmul& op, std::vector<Product>& products) {
    Stage inputs{.reads = {op.in, norm_weight(op)}};
    Stage stage;
    for (const kernels::Form form : {kernels::kWide, kernels::kPaired, kernels::kFloats}) {
        const auto takes_form = [&](const Product& product) { return form_for(*product.size.format) == form; };
        const auto first = std::ranges::find_if(products, takes_form);
        if (first == products.end()) continue;
        ProductSize whole = whole_size(op);
        whole.format = first->size.format;
        const BatchTiling tiling = tuning_.batch.value_or(batch_tiling(device_, whole));
        stage.reads.push_back(tiled_input(op, tiling, form, inputs));
        for (Product& product : products) {
            if (!takes_form(product)) continue;
            product.args.source = stage.reads.back().address;
            product.args.factors = 0;
            stage.launches.push_back(product.launch_with<kernels::TiledProduct>(
                {subgroups(tiling.subgroups), whole.columns, gate_of(op), tiling.split, tiling.tiles, tiling.tokens,
                 form},
                tiling.tokens, tiling.subgroups / tiling.split * tiling.tiles * kTileRows / (whole.gated ? 2 : 1)));
        }
    }
    stages_.push_back(std::move(inputs));
    return stage;
}

// The rows that pad the tokens hold anything: they reach only sums that are never stored.
ops::Region Lowering::tiled_input(const ops::Matmul& op, const BatchTiling& tiling, kernels::Form form, Stage& stage) {
    const uint32_t lanes = device_.features.subgroup_size;
    const uint32_t step_blocks = tiling.split * lanes / kTileRows;
    const uint32_t steps = ceil_div(round_up(op.columns(), kStripeColumns), step_blocks * kBlockColumns);
    const uint32_t blocks = steps * step_blocks;
    const ops::Region prepared = scratch(uint64_t{round_up(op.rows, tiling.tokens)} * blocks * block_bytes(form));
    const ops::Region weight = norm_weight(op);
    const kernels::Subgroups group = subgroups(std::min(device_.limits.threads, 256U) / lanes);
    stage.launches.push_back(launch<kernels::TiledInput>(
        {group, op.columns(), aligned(op.columns(), op.in, weight), op.norm.has_value(), form},
        {op.in.address, weight.address, prepared.address, tiling.tokens, steps, step_blocks,
         op.norm ? op.norm->epsilon : 0},
        {op.rows, ceil_div(2 * blocks, group.threads), 1}));
    stage.writes.push_back(prepared);
    return prepared;
}

Stage Lowering::matrix_products(const ops::Matmul& op, std::vector<Product>& products) {
    const MatrixTiling tiling = tuning_.matrix.value_or(matrix_tiling(device_, ladder_, whole_size(op)));
    const Fragments& fragments = ladder_.matrix_products[tiling.shape];
    const uint32_t padded_tokens = round_up(op.rows, tiling.b_tiles * fragments.shape.n);
    const Narrowed source = tiling.narrows ? Narrowed{op.in, norm_weight(op)}
                                           : narrow(op.in, op.norm, op.rows, op.columns(), padded_tokens);
    const bool aligned_source = aligned(op.columns(), op.in, norm_weight(op)) || !tiling.narrows;

    Stage stage{.reads = {source.values, source.factors}};
    for (Product& product : products) {
        const ProductSize& size = product.size;
        kernels::ProductArgs& args = product.args;
        args.source = source.values.address;
        args.factors = source.factors.address;
        args.padded_tokens = padded_tokens;
        const bool aligned_results =
            (args.outputs | args.result_stride) % 4 == 0 && (args.result | args.bias) % 16 == 0;
        stage.launches.push_back(product.launch_with<kernels::MatrixProduct>(
            {subgroups(tiling.subgroups), fragments, size.columns, gate_of(op), tiling.a_tiles, tiling.b_tiles,
             tiling.split, ladder_.subnormal_halves && product.suits_subnormals, aligned_results && aligned_source,
             tiling.turns, tiling.narrows, tiling.narrows && op.norm},
            tiling.b_tiles * fragments.shape.n,
            tiling.subgroups / tiling.split * tiling.a_tiles * fragments.shape.m / (size.gated ? 2 : 1)));
    }
    return stage;
}

// The rows that pad the tokens hold anything, as in tiled_input().
Lowering::Narrowed Lowering::narrow(ops::Region in, const std::optional<ops::RmsNorm>& norm, uint32_t tokens,
                                    uint32_t width, uint32_t padded_tokens) {
    const ops::RmsNorm rms = norm.value_or(ops::RmsNorm{});
    const uint32_t slots = ladder_.matrix_products.front().slots();
    const uint32_t steps = ceil_div(width, slots * kBlockColumns);
    const uint32_t columns = steps * slots * kBlockColumns;
    const Narrowed narrowed{scratch(uint64_t{padded_tokens} * columns * 2), scratch(tokens * sizeof(float))};
    const uint32_t lanes = device_.features.subgroup_size;
    const uint32_t count = std::min({ceil_div(columns / 8, lanes), device_.limits.threads / lanes, 16U});
    const Launch kernel = launch<kernels::Narrow>(
        {subgroups(count), width, aligned(width, in, rms.weight), norm.has_value(), steps, slots},
        {in.address, rms.weight.address, narrowed.values.address, narrowed.factors.address, padded_tokens, rms.epsilon},
        {tokens, 1, 1});
    stages_.push_back({{kernel}, {in, rms.weight}, {narrowed.values, narrowed.factors}});
    return narrowed;
}

Stage Lowering::baseline_products(const ops::Matmul& op, std::vector<Product>& products) {
    ops::Region source = op.in;
    if (op.norm) {
        source = scratch(uint64_t{op.rows} * op.columns() * sizeof(float));
        lower(ops::Norm{.norm = op.norm, .in = op.in, .out = source, .rows = op.rows, .width = op.columns()});
    }
    const uint32_t tokens = op.rows == 1 ? 1 : 8;
    Stage stage{.reads = {source}};
    for (Product& product : products) {
        const ProductSize& size = product.size;
        product.args.source = source.address;
        product.args.factors = 0;
        stage.launches.push_back(product.launch_with<kernels::BaselineProduct>(
            {{}, size.columns, aligned(size.columns, source), gate_of(op), tokens, ladder_.deterministic}, tokens,
            (size.gated ? 1 : 2) * kTileRows));
    }
    return stage;
}

}  // namespace vkserve::gpu
