#include <algorithm>
#include <bit>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {

using kernels::Summarize;

static_assert(sizeof(ops::Draw) == 64 && sizeof(Logprobs) == 8 * (1 + 20), "shaders/sampling spells these out");

kernels::SelectionConstants Lowering::selection(uint32_t vocabulary) const {
    const uint32_t slices = ceil_div(vocabulary, Summarize::kSlice);
    // Shared memory has a word for each slice and each thread, three for each place of the shortlist, and under 420
    // for the bins and the groups.
    const auto most_slices = [&](uint32_t threads) {
        return device_.limits.shared_bytes / 4 - threads - 3 * std::min(threads, 512U) - 420;
    };
    uint32_t threads = std::clamp(std::bit_ceil(slices), kernels::kBaselineThreads,
                                  std::bit_floor(std::min(device_.limits.threads, 1024U)));
    while (threads > kernels::kBaselineThreads && slices > most_slices(threads)) threads /= 2;
    if (slices > most_slices(threads)) {
        fail("the vocabulary has {} tokens, and {} can sample from {}", vocabulary, device_.product,
             most_slices(threads) * Summarize::kSlice);
    }
    return {{threads}, vocabulary};
}

// Without `draws` in the op, the logits are taken as they are.
ops::Region Lowering::summarize(const ops::Sample& op, ops::Region adjusted) {
    const ops::Region summaries =
        scratch(uint64_t{op.rows} * ceil_div(op.vocabulary, Summarize::kSlice) * 2 * sizeof(float));
    const Launch kernel =
        launch<Summarize>({.adjust = !op.draws.empty()},
                          {op.logits.address, op.draws.address, op.biases.address, op.recent.address, op.latest.address,
                           op.masks.address, adjusted.address, summaries.address, op.vocabulary},
                          {ceil_div(op.vocabulary, Summarize::kTokens), op.rows, 1});
    stages_.push_back(
        {{kernel}, {op.logits, op.draws, op.biases, op.recent, op.latest, op.masks}, {adjusted, summaries}});
    return summaries;
}

void Lowering::lower(const ops::Sample& op) {
    const ops::Region adjusted = scratch(uint64_t{op.rows} * op.vocabulary * sizeof(float));
    const ops::Region summaries = summarize(op, adjusted);
    const Launch draw = launch<kernels::Draw>(
        selection(op.vocabulary),
        {op.logits.address, adjusted.address, summaries.address, op.draws.address, op.latest.address, op.out.address},
        {op.rows, 1, 1});
    stages_.push_back({{draw}, {op.logits, adjusted, summaries, op.draws}, {op.latest, op.out}});
}

void Lowering::lower(const ops::Score& op) {
    const ops::Region summaries = summarize({.logits = op.logits, .rows = op.rows, .vocabulary = op.vocabulary}, {});
    const Launch score = launch<kernels::Score>(
        selection(op.vocabulary), {op.logits.address, summaries.address, op.chosen.address, op.out.address},
        {op.rows, 1, 1});
    stages_.push_back({{score}, {op.logits, summaries, op.chosen}, {op.out}});
}

}  // namespace vkserve::gpu
