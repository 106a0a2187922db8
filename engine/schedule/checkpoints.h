#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/base/token.h"

namespace vkserve::schedule {

/// The page boundaries of a prompt at which later requests are likely to resume. Pages alone do not allow that: it
/// takes a snapshot of the recurrent state there, and the window pages before. Both are positions, and 0 is none.
struct Checkpoints {
    /// Chat templates rewrite up to about so many of a prompt's last tokens in the next turn.
    static constexpr uint32_t kRewrittenTokens = 8;
    /// A fork is worth a checkpoint if it saves so many tokens. Less is only a template's opening.
    static constexpr uint32_t kLeastForkTokens = 2 * kPageTokens;
    /// A question this short about a picture is likely to be replaced by another, and is cheap to compute again.
    static constexpr uint32_t kMostQuestionTokens = 256;

    uint32_t fork = 0;  // where it leaves cached pages that it could not use, as after a shared system prompt;
                        // or else where it is likely to leave later prompts, after a picture
    uint32_t turn = 0;  // near its end; not before `fork`

    /// For a prompt that starts at `resumed`, though the cache had pages up to `found`. Its last image ends at
    /// `images_end`, which is 0 if it has none.
    static Checkpoints of(uint32_t prompt_length, uint32_t resumed, uint32_t found, uint32_t images_end) {
        const uint32_t turn = (prompt_length - std::min(prompt_length, kRewrittenTokens)) / kPageTokens * kPageTokens;
        if (prompt_length - images_end <= kMostQuestionTokens && found < resumed + kLeastForkTokens) {
            found = images_end / kPageTokens * kPageTokens;
        }
        const uint32_t fork = std::min(found, turn);
        return {.fork = fork >= resumed + kLeastForkTokens ? fork : 0, .turn = turn};
    }
};

}  // namespace vkserve::schedule
