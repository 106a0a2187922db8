#pragma once

// A file for each verdict, and what they share.

#include <set>

#include "server/promote/compare/comparison.h"

namespace vkserve::promote {

using Findings = std::vector<Finding>;

Findings judge_identity(const Comparison& comparison);
Findings judge_coverage(const Comparison& comparison);
Findings judge_shaders(const Comparison& comparison);
Findings judge_acceptance(const Comparison& comparison);
/// These two also add their figures to the comparison.
Findings judge_outputs(Comparison& comparison);
Findings judge_performance(Comparison& comparison);

/// Whether the reports are of one build in one set-up. What was asked of it, and the layer that watched, may differ.
bool are_twins(const Comparison& comparison);

/// The other report's run of the same request; null if it has none.
const RequestResult* counterpart_of(const RequestResult& request, const Report& other);

/// The families of the shaders that the builds have in different forms, or the candidate alone. None if the shaders of
/// one are unknown.
std::set<std::string> changed_shaders(const Comparison& comparison);

}  // namespace vkserve::promote
