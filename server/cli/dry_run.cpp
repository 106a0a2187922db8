// --dry-run.

#include <fmt/format.h>

#include "engine/runtime/load.h"
#include "server/cli/commands.h"
#include "server/cli/projector.h"

namespace vkserve::cli {

std::vector<std::string> describe_plan(const std::filesystem::path& path, const api::BackendOptions& settings) {
    const std::shared_ptr<const models::Model> model = models::open_model(path, settings.load.weights);
    if (settings.needs_ranker) api::require_ranker(*model);
    static_cast<void>(api::prompt_vocabulary(*model));
    return describe(runtime::plan_model(*model, settings.load), model->hyper.layer_count());
}

void print_plan(const Options& options) {
    const HubModel files = locate_with_projector(options);
    load_with_projector(files.projector, with_located_draft(options), [&](const api::BackendOptions& settings) {
        for (const std::string& line : describe_plan(files.model, settings)) fmt::print("{}\n", line);
    });
}

}  // namespace vkserve::cli
