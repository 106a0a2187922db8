#pragma once

// Scores a text with the steps, and so the kernels, that serving uses.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/files/kl_base.h"
#include "engine/runtime/load.h"

namespace vkserve::runtime {

/// Of one row, in nats. All but `loss` need a base.
struct RowScore {
    double loss = 0;  // the negated log probability of the token that follows
    double base_loss = 0;
    double divergence = 0;  // KL(base || ours)
    bool same_top = false;  // the likeliest token is the base's
};

struct Scoring {
    const Windows& windows;
    std::optional<Token> bos;          // takes the place of each window's first token
    uint32_t parallel = 1;             // windows that share a step; each gets an equal part of its tokens
    const KlBase* base = nullptr;      // its windows start with `windows`
    KlBaseWriter* new_base = nullptr;  // gets every row
    std::function<void(std::span<const RowScore>)> progress;  // gets the scores so far, as windows end
};

/// Sets the cache, the sequences and, if it is open, the size of a step to what the scoring needs.
LoadOptions fit_to_scoring(LoadOptions load, const Scoring& scoring);

/// Returns [windows.scored()]. The runner was loaded with fit_to_scoring()'s options. Fails if logits are not finite.
std::vector<RowScore> score_windows(ModelRunner& runner, const Scoring& scoring);

}  // namespace vkserve::runtime
