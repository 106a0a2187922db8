#pragma once

#include <string>
#include <vector>

#include "engine/files/tensor_set.h"
#include "engine/models/description.h"
#include "engine/models/weights.h"

namespace vkserve::models {

struct BoundTensors {
    StoredWeights weights;
    std::vector<float> rope_divisors;  // see Rope
};

/// Finds each weight by its name and checks its shape. Fails, naming `file`, also if a tensor is left over.
BoundTensors bind_tensors(const TensorSet& tensors, const Description& description, const std::string& file);

}  // namespace vkserve::models
