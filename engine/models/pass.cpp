#include "engine/models/pass.h"

namespace vkserve::models {
namespace {

ops::LayerNorm norm_of_residual(const Pass& pass, const ClosingNorm& closing) {
    return {.weight = pass.loaded(closing.weight),
            .bias = pass.loaded(closing.bias),
            .epsilon = pass.hyper.norm_epsilon,
            .in = pass.residual(),
            .out = pass.residual(),
            .rows = pass.rows,
            .width = pass.hyper.width};
}

}  // namespace

ops::Region OpList::project(const Projection& projection, ops::Region from, ops::Region to, bool accumulates) {
    ops::Matmul product{.norm = norm(projection.norm),
                        .bias = loaded(projection.bias),
                        .epilogue = accumulates ? ops::Epilogue::kResidual : projection.epilogue,
                        .in = all_rows(from, projection.inputs()),
                        .out = all_rows(to, projection.outputs()),
                        .rows = rows};
    for (const StoredMatrix& segment : projection.segments) product.segments.push_back(loaded(segment));
    add(product);
    if (!projection.adapter.empty()) {
        project(projection.adapter.front(), from, part.workspace.low_rank);
        project(projection.adapter.back(), part.workspace.low_rank, to, /*accumulates=*/true);
    }
    return product.out;
}

ops::Region Pass::look_up(const StoredMatrix& table, ops::Region tokens, ops::Region to) {
    const ops::Region out = all_rows(to, table.columns);
    add(ops::Embed{.table = loaded(table), .tokens = tokens, .latest = work.latest, .out = out, .rows = rows});
    return out;
}

void Pass::blend(ops::Blend op) {
    op.rows = rows;
    op.width = op.stride = hyper.width;
    add(op);
}

void Pass::join(ops::Region result, const ClosingNorm& closing, float scale) {
    blend({.norm = hyper.encodes ? std::nullopt : norm(closing.weight),
           .scale = scale,
           .in = result,
           .addend = residual(),
           .out = residual()});
    if (hyper.encodes) add(norm_of_residual(*this, closing));
}

void Pass::project_and_join(const Projection& projection, ops::Region from, const ClosingNorm& closing, float scale) {
    if (!hyper.encodes && !closing.weight.empty()) return join(project(projection, from, work.branch), closing, scale);
    project(projection, from, residual(), /*accumulates=*/true);
    if (hyper.encodes) add(norm_of_residual(*this, closing));
}

}  // namespace vkserve::models
