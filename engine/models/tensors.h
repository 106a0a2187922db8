#pragma once

// Both find each weight by its name and check its shape.

#include "engine/models/binder.h"
#include "engine/models/description.h"
#include "engine/models/weights.h"

namespace vkserve::models {

/// Also gives the description's first rope its divisors.
StoredWeights bind_decoder(Binder& binder, Description& description);

StoredWeights bind_encoder(Binder& binder, const Description& description);

}  // namespace vkserve::models
