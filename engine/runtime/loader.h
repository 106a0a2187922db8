#pragma once

#include <deque>

#include "engine/models/forward.h"
#include "engine/ops/executor.h"
#include "engine/runtime/plan.h"

namespace vkserve::runtime {

/// Loads the weights of a site's part, and allocates its caches and its workspace. `made` receives the weights that no
/// file has and that the host will read, so it must outlive the executor.
models::LoadedPart load_part(const models::Model& model, const Site& site, const Runner::Limits& limits,
                             ops::CacheTypes cache_types, ops::Executor& executor, std::deque<models::Bytes>& made);

/// The weights of Model::projector, likewise.
models::LoadedPart load_projector(const models::Model& model, const Site& site, ops::Executor& executor,
                                  std::deque<models::Bytes>& made);

}  // namespace vkserve::runtime
