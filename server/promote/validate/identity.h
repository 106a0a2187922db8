#pragma once

// What a report says was tested.

#include <filesystem>

#include "server/api/backend.h"
#include "server/http/limits.h"
#include "server/promote/report.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

/// What prompts say the time is, in every pass.
inline constexpr std::time_t kPromptInstant = 1'767'268'800;  // 2026-01-01 12:00 UTC

Build this_build();

/// Reads every byte of the model.
void identify_model(const std::filesystem::path& path, Identity& identity);
/// An empty path is that of no projector.
void identify_projector(const std::filesystem::path& path, Identity& identity);
void identify_workload(const Workload& workload, Identity& identity);

/// The devices, the projector, and each setting as it took effect. A setting is named after its flag.
void identify_server(const api::Backend& backend, const api::BackendOptions& options, const http::Limits& limits,
                     Identity& identity);

}  // namespace vkserve::promote
