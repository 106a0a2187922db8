#include "engine/cpu/matmul.h"

#include <algorithm>
#include <bit>

#include "engine/base/integers.h"
#include "engine/cpu/kernels.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

using namespace ops;

// The rows from which tiles are quicker than dots, and than floats.
constexpr uint32_t kTileRowsOverDots = 24;
constexpr uint32_t kTileRowsOverFloats = 8;

// A band of tiles decodes its weights anew, so it is as wide as still leaves each thread a few tasks.
constexpr uint32_t kWidestBand = 512;
constexpr uint32_t kNarrowestBand = 128;
constexpr uint32_t kTasksPerThread = 4;

// A strip of dots is small, so that its weights stay in the first-level cache and the threads finish together.
constexpr uint64_t kDotStripBytes = 24 << 10;
constexpr uint64_t kNarrowestStrip = 8;

template <typename Scratch>
void make_room(Scratch& scratch, size_t size) {
    if (scratch.size() < size) scratch.resize(size);
}

}  // namespace

// Dots and floats treat each row alone, but the choice of tiles depends on the number of rows.
ProductKernel product_kernel(const Format& format, uint32_t rows, bool deterministic) {
    const bool dots = has_integer_dots(format);
    if (format.quantized() && !deterministic && rows >= (dots ? kTileRowsOverDots : kTileRowsOverFloats)) {
        return ProductKernel::kTiles;
    }
    return dots ? ProductKernel::kDots : ProductKernel::kFloats;
}

Multiplier::Cut Multiplier::cut_of(const Matmul& op, const Matrix& segment, uint32_t first_output) const {
    Cut cut{&segment, first_output, product_kernel(*segment.format, op.rows, deterministic_), kTaskOutputs, kTaskRows};
    if (cut.kernel == Kernel::kTiles) {
        const uint32_t strips = ceil_div(op.out_width(), kTileOutputs);
        const uint32_t bands = std::clamp(ceil_div(kTasksPerThread * pool_.threads(), strips),
                                          ceil_div(op.rows, kWidestBand), ceil_div(op.rows, kNarrowestBand));
        cut.strip = kTileOutputs;
        cut.band = round_up(ceil_div(op.rows, bands), kTileInputs);
    } else if (cut.kernel == Kernel::kDots) {
        const uint64_t fitting = std::bit_floor(kDotStripBytes / segment.format->row_bytes(segment.columns));
        cut.strip = std::clamp<uint64_t>(fitting, kNarrowestStrip, kTaskOutputs);
    }
    cut.strips = ceil_div(segment.rows, cut.strip);
    cut.tasks = cut.strips * ceil_div(op.rows, cut.band);
    return cut;
}

void Multiplier::reserve(const Matmul& op) {
    make_room(floats_, size_t{op.rows} * round_up(op.columns(), kInputPadding));
    const size_t band = std::min(round_up(op.rows, kTileInputs), kWidestBand);
    make_room(products_, size_t{pool_.threads()} * 2 * band * kTileOutputs);
    const size_t spans = ceil_div(op.columns(), kSpanColumns);
    for (const Matrix& segment : op.segments) {
        const Kernel kernel = product_kernel(*segment.format, op.rows, deterministic_);
        if (kernel != Kernel::kFloats) make_room(spans_, op.rows * spans);
        if (kernel == Kernel::kTiles) make_room(tiles_, ceil_div(op.rows, kTileInputs) * spans);
    }
}

void Multiplier::prepare_inputs(const Matmul& op) {
    const auto needs = [&](Kernel kernel) { return std::ranges::count(cuts_, kernel, &Cut::kernel) > 0; };
    const bool floats = needs(Kernel::kFloats);
    const bool integers = needs(Kernel::kDots) || needs(Kernel::kTiles);
    const size_t stride = round_up(op.columns(), kInputPadding);
    const uint32_t spans = ceil_div(op.columns(), kSpanColumns);
    pool_.run(op.rows, [&](uint32_t row, uint32_t) {
        std::span<const float> input = row_of(op.in, row, op.columns());
        if (floats || op.norm) {
            float* copy = &floats_[row * stride];
            normalise(input, op.norm, copy);
            std::fill(copy + input.size(), copy + stride, 0.0F);
            input = {copy, input.size()};
        }
        if (integers) round_inputs(input, &spans_[size_t{row} * spans]);
    });
    if (!needs(Kernel::kTiles)) return;
    const uint32_t tiles = ceil_div(op.rows, kTileInputs);
    pool_.run(tiles * spans, [&](uint32_t task, uint32_t) {
        const uint32_t first_row = task / spans * kTileInputs;
        const size_t span = task % spans;
        transpose_inputs(&spans_[size_t{first_row} * spans + span], spans, std::min(kTileInputs, op.rows - first_row),
                         tiles_[span * tiles + task / spans]);
    });
}

void Multiplier::multiply_share(const Matmul& op, const Matrix& segment, Kernel kernel, Share share,
                                float* products) const {
    const std::byte* weights = row_of(segment, share.first_output);
    const uint32_t columns = op.columns();
    if (kernel == Kernel::kTiles) {
        multiply_tiles({segment.format, weights, share.outputs, columns, &tiles_[share.first_row / kTileInputs],
                        ceil_div(op.rows, kTileInputs), share.rows, products});
    } else if (kernel == Kernel::kDots) {
        const InputSpan* inputs = &spans_[size_t{share.first_row} * ceil_div(columns, kSpanColumns)];
        multiply_dots({segment.format, weights, share.outputs, columns, inputs, share.rows, products});
    } else {
        const float* inputs = &floats_[size_t{share.first_row} * round_up(columns, kInputPadding)];
        multiply({segment.format, weights, share.outputs, columns, inputs, share.rows, products, deterministic_});
    }
}

void Multiplier::run_task(const Matmul& op, const Cut& cut, uint32_t task, uint32_t thread) {
    const Matrix* segment = cut.segment;
    const uint32_t first_output = task % cut.strips * cut.strip;
    const uint32_t first_row = task / cut.strips * cut.band;
    const Share share{first_output, std::min(cut.strip, segment->rows - first_output), first_row,
                      std::min(cut.band, op.rows - first_row)};
    const size_t room = products_.size() / pool_.threads() / 2;
    float* products = &products_[2 * room * thread];
    multiply_share(op, segment[0], cut.kernel, share, products);
    if (is_gate(op.epilogue)) multiply_share(op, segment[1], cut.kernel, share, products + room);

    const uint32_t width = op.out_width();
    const uint32_t start = cut.first_output + first_output;
    const float* bias = op.bias.empty() ? nullptr : elements<float>(op.bias, start, share.outputs).data();
    for (size_t r = 0; r < share.rows; ++r) {
        const std::span<float> out = row_of(op.out, first_row + r, width).subspan(start, share.outputs);
        float* row = products + r * (cut.kernel == Kernel::kTiles ? kTileOutputs : kTaskOutputs);
        if (!is_gate(op.epilogue)) {
            scale_and_add(segment->scale, row, bias, op.epilogue == Epilogue::kResidual ? out.data() : nullptr, out);
            continue;
        }
        for (size_t i = 0; i < 2; ++i) {
            const std::span<float> half(row + i * room, share.outputs);
            if (segment[i].scale != 1) scale_and_add(segment[i].scale, half.data(), nullptr, nullptr, half);
        }
        if (op.epilogue == Epilogue::kSiluGate) {
            silu_gate(row, row + room, out);
        } else {
            activate_and_gate({.activation = Activation::kGelu}, row, row + room, out);
        }
    }
}

void Multiplier::compute(const Matmul& op) {
    if (op.rows == 0) return;
    cuts_.clear();
    uint32_t outputs = 0;
    uint32_t tasks = 0;
    for (const Matrix& segment : std::span(op.segments).first(is_gate(op.epilogue) ? 1 : op.segments.size())) {
        tasks += cuts_.emplace_back(cut_of(op, segment, outputs)).tasks;
        outputs += segment.rows;
    }
    prepare_inputs(op);
    pool_.run(tasks, [&](uint32_t task, uint32_t thread) {
        const Cut* cut = cuts_.data();
        for (; task >= cut->tasks; ++cut) task -= cut->tasks;
        run_task(op, *cut, task, thread);
    });
}

}  // namespace vkserve::cpu
