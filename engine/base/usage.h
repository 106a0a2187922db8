#pragma once

#include <cstdint>

namespace vkserve {

/// What a request has cost the model.
struct Usage {
    uint32_t prompt_tokens = 0;
    uint32_t cached_tokens = 0;  // those of the prompt that came from the prefix cache
    uint32_t generated_tokens = 0;
    double queue_seconds = 0;       // from submit() to leaving the queue
    double prompt_seconds = 0;      // from leaving the queue to the first token
    double generation_seconds = 0;  // from the first token to the latest
    uint32_t encoded_tokens = 0;    // those of its images that went through the encoder for it
    uint32_t drafted_tokens = 0;    // that speculation guessed, up to its end
    uint32_t accepted_tokens = 0;   // those that were right; they count as generated
};

}  // namespace vkserve
