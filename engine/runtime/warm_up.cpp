#include "engine/runtime/warm_up.h"

#include <algorithm>
#include <vector>

#include "engine/base/integers.h"

namespace vkserve::runtime {
namespace {

/// A step of `single_runs` one-token chunks, and then of chunks as long as `rows` and the limits allow.
/// The chunks share their pages, and maybe states: what they compute does not matter.
PackedStep invent_step(const Stage& stage, const Runner::Limits& limits, uint32_t single_runs, uint32_t rows,
                       std::span<const PromptImage> images = {}) {
    const std::vector<Token> tokens(rows);
    std::vector<uint32_t> pages(ceil_div(std::min(rows, limits.context), kPageTokens));
    for (uint32_t i = 0; i < pages.size(); ++i) pages[i] = i;
    const Sampling sampling{.logprobs = true};

    std::vector<Chunk> chunks;
    for (uint32_t slot = 0; slot < limits.sequences && rows > 0; ++slot) {
        const uint32_t length = slot < single_runs ? 1 : std::min(rows, limits.context);
        chunks.push_back(
            with_own_memory(slot % std::max(limits.states, 1U), {.slot = slot,
                                                                 .tokens = std::span(tokens).first(length),
                                                                 .pages = pages,
                                                                 .sampling = limits.encodes ? nullptr : &sampling,
                                                                 .images = images}));
        rows -= length;
    }
    return pack_step(chunks, limits, stage.hyper());
}

/// One chunk, which is all one image.
PackedStep invent_image_step(const Stage& stage, const Runner::Limits& limits) {
    const uint32_t rows = std::min(limits.step_tokens, limits.context);
    const std::vector zeros(stage.hyper().images.planes, std::vector<float>(size_t{rows} * stage.hyper().width));
    const PromptImage image{0, std::make_shared<images::Tile>(images::Tile{.columns = rows, .rows = 1}),
                            std::make_shared<ImageEmbedding>(ImageEmbedding{.tokens = rows, .planes = zeros})};
    PackedStep step = invent_step(stage, limits, 0, rows, {&image, 1});
    step.shape.mutual.max_context = limits.context;
    return step;
}

/// The shape of a step in which every row draws: with drafts, or in the prediction layer.
PackedStep invent_draws(const Stage& stage, const Runner::Limits& limits, bool predicts) {
    const uint32_t longest = predicts ? 1 : std::min(limits.draft_tokens + 1, limits.context);
    const std::vector<Token> tokens(longest);
    const std::vector<uint32_t> pages(ceil_div(longest, kPageTokens));
    const Sampling sampling{.logprobs = true};
    std::vector<Chunk> chunks;
    for (uint32_t slot = 0; slot < limits.sequences; ++slot) {
        const uint32_t rows = slot == 0 ? longest : 1;
        const Chunk chunk{.slot = slot,
                          .position = predicts ? 1U : 0U,
                          .tokens = std::span(tokens).first(rows),
                          .pages = pages,
                          .sampling = &sampling,
                          .draws = rows,
                          .predicts_from = predicts ? std::optional(0U) : std::nullopt};
        chunks.push_back(with_own_memory(slot % std::max(limits.states, 1U), chunk));
    }
    PackedStep step = pack_step(chunks, limits, stage.hyper());
    step.shape.single.max_context = limits.context;
    if (!predicts) step.shape.longer.max_context = limits.context;
    return step;
}

std::vector<PackedStep> largest_steps(const Stage& stage, const Runner::Limits& limits) {
    const uint32_t prefill = 0;
    // It leaves two tokens for a longer chunk, which makes the last layer and the head take picked rows.
    const uint32_t mixed = std::min(limits.sequences - 1, std::max(limits.step_tokens, 2U) - 2);
    const uint32_t decode = limits.sequences;
    std::vector<PackedStep> steps;
    for (const uint32_t single_runs : {prefill, mixed, decode}) {
        PackedStep& step = steps.emplace_back(invent_step(stage, limits, single_runs, limits.step_tokens));
        step.shape.single.max_context = step.shape.longer.max_context = limits.context;
    }
    steps.front().shape.keeps_states = true;  // which gives the last layer as many rows as the others
    if (stage.hyper().images.planes > 0) steps.push_back(invent_image_step(stage, limits));
    if (limits.draft_tokens > 0) steps.push_back(invent_draws(stage, limits, /*predicts=*/false));
    if (!stage.workspace().drawn_states.empty() && limits.predicts)
        steps.push_back(invent_draws(stage, limits, /*predicts=*/true));
    return steps;
}

}  // namespace

std::vector<ops::Op> largest_ops(const Stage& stage, const Runner::Limits& limits) {
    std::vector<ops::Op> all;
    for (const PackedStep& step : largest_steps(stage, limits)) {
        std::ranges::move(stage.ops_for(step.shape), std::back_inserter(all));
    }
    return all;
}

void warm_up(Stage& stage, const Runner::Limits& limits, bool run_largest) {
    for (const PackedStep& step : largest_steps(stage, limits)) {
        stage.prepare(step.shape);
        if (run_largest) stage.run(step);
        stage.executor().finish();
    }
    stage.run(invent_step(stage, limits, 1, 1));
    stage.executor().finish();
}

}  // namespace vkserve::runtime
