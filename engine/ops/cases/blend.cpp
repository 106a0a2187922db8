// Cases for Blend.

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "engine/ops/cases/trial.h"
#include "engine/ops/floats.h"

namespace vkserve::ops {
namespace {

/// The deviation of each row. At 3e-3, epsilon weighs as much. The last two rows also get a value that is not finite.
constexpr std::array kBlendRows{1.0F, 1e5F, 3e-3F, 0.0F, 30.0F, 1.0F, 1.0F};

Blend make_blend(const BlendShape& shape, Trial& trial, Random& random) {
    using enum BlendShape::Result;
    Blend op{.in_scale = 1.5F,
             .scale = -0.7F,
             .soft_cap = shape.soft_cap,
             .rows = kBlendRows.size(),
             .heads = shape.heads,
             .width = shape.width,
             .stride = shape.heads * shape.width + shape.gap};
    const size_t count = size_t{op.rows} * op.stride - shape.gap;
    std::vector<float> in = random.normals(count);
    for (size_t i = 0; i < count; ++i) in[i] *= kBlendRows.at(i / op.stride);
    in[count - 1] = kInfinity;
    in[count - 1 - op.stride] = kNan;
    const std::vector<float> addend = random.normals(shape.addend ? count : 0);

    if (shape.norm) op.norm = RmsNorm{trial.input(random.normals(shape.weight ? shape.width : 0, 0.25F, 1)), 1e-5F};
    op.row_scales = trial.input(random.normals(shape.row_scales ? op.rows : 0, 0.25F, 1));
    op.out = trial.updated(shape.result == kOverInput    ? in
                           : shape.result == kOverAddend ? addend
                                                         : random.normals(count));
    op.in = shape.result == kOverInput ? op.out : trial.input(in);
    op.addend = shape.result == kOverAddend ? op.out : trial.input(addend);
    return op;
}

}  // namespace

Case blend_case(const BlendShape& shape) {
    const Measure measure = [shape](const Trial& actual, const Trial& expected) -> double {
        const size_t values = size_t{shape.heads} * shape.width;
        std::vector<float> found = actual.result();
        std::vector<float> wanted = expected.result();
        for (size_t i = 0; i < wanted.size(); ++i) {
            if (i % (values + shape.gap) < values) continue;
            if (found[i] != wanted[i]) return kInfinity;
            found[i] = wanted[i] = 0;  // so that a gap hides no error of a tiny row
        }
        for (std::vector<float>* rows : {&found, &wanted}) rows->resize(rows->size() + shape.gap);
        return worst_row_error(found, wanted, values + shape.gap);
    };
    static constexpr std::array kResults{"", ", over the input", ", over the addend"};
    const std::string name =
        fmt::format("{} heads of {}{}{}{}{}{}{}{}", shape.heads, shape.width, shape.gap > 0 ? ", gaps" : "",
                    shape.norm ? ", norm" : "", shape.weight ? ", weight" : "", shape.row_scales ? ", row scales" : "",
                    shape.addend ? ", addend" : "", shape.soft_cap > 0 ? ", soft cap" : "",
                    kResults.at(static_cast<size_t>(shape.result)));
    const Setup setup = [shape](Trial& trial, Random& random) { return make_blend(shape, trial, random); };
    return make_case("BLEND", name, kSingleTolerance, setup, measure);
}

void add_blend_cases(std::vector<Case>& cases) {
    using enum BlendShape::Result;
    for (const BlendShape& shape : std::vector<BlendShape>{
             {.width = 1},
             {.width = 129, .result = kOverInput},
             {.width = 9001, .soft_cap = 30, .result = kOverInput},
             {.width = 4099, .norm = true, .weight = true, .addend = true, .result = kOverAddend},
             {.width = 9001, .norm = true, .result = kOverInput},
             {.width = 257, .row_scales = true, .addend = true, .result = kOverAddend},
             {.heads = 3, .width = 100, .gap = 77, .norm = true, .result = kOverInput},
             {.heads = 2, .width = 1025, .gap = 3, .addend = true},
             {.heads = 5,
              .width = 33,
              .gap = 1,
              .norm = true,
              .weight = true,
              .row_scales = true,
              .addend = true,
              .soft_cap = 2},
         }) {
        cases.push_back(blend_case(shape));
    }
}

}  // namespace vkserve::ops
