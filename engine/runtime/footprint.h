#pragma once

// The buffers that a site needs, and their sizes.

#include <cstdint>

#include "engine/models/image_batch.h"
#include "engine/models/model.h"
#include "engine/runtime/plan.h"

namespace vkserve::runtime {

Footprint footprint_of(const models::Model& model, const Site& site, const Runner::Limits& limits,
                       ops::CacheTypes types);

/// What a site's layers take together for one of each of the things that Runner::Limits counts.
struct CacheUnits {
    uint64_t page = 0;
    uint64_t window_page = 0;
    uint64_t state = 0;
};
CacheUnits cache_units(const models::Model& model, const Site& site, ops::CacheTypes types);

uint64_t largest_step_buffer(const models::Model& model, const Site& site, const Runner::Limits& limits);

/// Those of the draft model's runner: see Runner::draft_runner(). Its cache is always f16.
Runner::Limits draft_limits(const models::Hyperparameters& draft, const Runner::Limits& limits);

/// An encoder is narrower than a language model, so a block has twice the rows of a step.
inline models::ImageLimits encoder_limits(const models::Projector& projector, const Runner::Limits& limits) {
    return image_limits(projector, 2 * limits.step_tokens);
}

/// The bytes of the largest input and result of a product, on a site that has some rows of the matrices.
struct ExchangeBytes {
    uint64_t in = 0;  // the home has the inputs where they are
    uint64_t out = 0;
};
ExchangeBytes exchange_bytes(const models::Model& model, const Site& site, const Runner::Limits& limits);

/// Room on a GPU for the weights of any one product of the part's layers.
uint64_t streamed_weight_bytes(const models::Model& model, const Part& part);

}  // namespace vkserve::runtime
