#pragma once

// The projector that -hf finds. Nobody asked for it, so it never keeps a model from loading.

#include <filesystem>
#include <functional>

#include "engine/files/hub.h"
#include "server/cli/options.h"

namespace vkserve::cli {

/// As locate_model(). The result has a projector only if the flags neither name one nor turn the search off.
HubModel locate_with_projector(const Options& options, std::function<bool()> cancelled = {});

/// Calls `load` with the `found` projector in its settings and, if that fails or there is none, without it.
void load_with_projector(const std::filesystem::path& found, const api::BackendOptions& settings,
                         const std::function<void(const api::BackendOptions&)>& load);

std::shared_ptr<api::Backend> load_backend(const HubModel& files, const api::BackendOptions& settings);

}  // namespace vkserve::cli
