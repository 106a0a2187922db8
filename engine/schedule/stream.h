#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/base/sampling.h"
#include "engine/base/token.h"
#include "engine/schedule/prompt_image.h"

namespace vkserve::schedule {

using RequestId = uint64_t;

/// What drafting needs to know of a sequence that is generating. It is valid until the scheduler changes.
struct Stream {
    RequestId id = 0;
    uint32_t slot = 0;
    uint64_t tenure = 0;            // counts the slot's starts: a preempted request comes back with other pages
    std::span<const Token> tokens;  // of the prompt and the output
    uint32_t pending = 0;           // further tokens, which the steps in flight are drawing
    uint32_t left = 0;              // the most that it may generate after those
    uint32_t room = 0;              // the longest draft that could follow them
    const Sampling* sampling = nullptr;
    std::span<const uint32_t> pages;
    std::span<const uint64_t> serials;  // the Prefix::serial of each of its first pages, which are published
    std::span<const PromptImage> images;
    std::optional<uint32_t> latest_row;  // see Chunk::predicts_from; none unless the latest step drew its last token
};

/// How a step's draft for one sequence has fared.
struct DraftOutcome {
    uint32_t drafted = 0;      // tokens
    uint32_t accepted = 0;     // the first of them
    bool lacked_mask = false;  // the next was right too, but the constraint could not tell what may follow it
};

}  // namespace vkserve::schedule
