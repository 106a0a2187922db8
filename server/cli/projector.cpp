#include "server/cli/projector.h"

#include <spdlog/spdlog.h>

#include "server/cli/commands.h"

namespace vkserve::cli {

HubModel locate_with_projector(const Options& options, std::function<bool()> cancelled) {
    const ModelSource& source = options.model;
    if (source.repository.empty() || !source.seeks_projector || !options.backend.load.weights.projector.empty()) {
        return {locate_model(source, std::move(cancelled))};
    }
    return fetch_model_and_projector(
        {.model = source.repository, .file = source.file, .cancelled = std::move(cancelled)});
}

void load_with_projector(const std::filesystem::path& found, const api::BackendOptions& settings,
                         const std::function<void(const api::BackendOptions&)>& load) {
    if (found.empty()) return load(settings);
    api::BackendOptions seeing = settings;
    seeing.load.weights.projector = found;
    std::string cause;
    try {
        return load(seeing);
    } catch (const Error& error) {
        cause = error.what();
    }
    load(settings);  // if this fails too, the projector was not to blame
    spdlog::warn("the model takes text alone, as the repository's projector cannot be used: {}", cause);
}

std::shared_ptr<api::Backend> load_backend(const HubModel& files, const api::BackendOptions& settings) {
    std::shared_ptr<api::Backend> backend;
    load_with_projector(files.projector, settings, [&](const api::BackendOptions& tried) {
        backend = std::make_shared<api::Backend>(files.model, tried);
    });
    return backend;
}

}  // namespace vkserve::cli
