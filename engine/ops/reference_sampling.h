#pragma once

// The reference's ops on logits, and the steps of Sample that are as quick on any host executor.

#include <span>

#include "engine/ops/ops.h"

namespace vkserve::ops {

void reference_sample(const Sample& op);
void reference_score(const Score& op);

/// Steps 1 and 2 of Sample, on a copy of a row. They are in single precision, which decides what is equal later.
void adjust_logits(const Sample& op, const Draw& draw, std::span<float> logits);

/// h of step 5.
inline uint32_t draw_hash(const Draw& draw, Token token) {
    const auto mix = [](uint32_t x) {
        x = (x ^ (x >> 16)) * 0x7feb352dU;
        x = (x ^ (x >> 15)) * 0x846ca68bU;
        return x ^ (x >> 16);
    };
    return mix(mix(static_cast<uint32_t>(token) ^ draw.key_low) + draw.key_high);
}

/// -ln(-ln(1 - u)) of step 5.
double draw_noise(uint32_t hash);

}  // namespace vkserve::ops
