// --dry-run.

#include <fmt/format.h>

#include "engine/runtime/load.h"
#include "server/cli/commands.h"

namespace vkserve::cli {

void print_plan(const Options& options) {
    const std::shared_ptr<const models::Model> model =
        models::open_model(locate_model(options.model), options.backend.load.weights);
    if (options.backend.needs_ranker) api::require_ranker(*model);
    const runtime::Plan plan = runtime::plan_model(*model, options.backend.load);
    for (const std::string& line : describe(plan, model->hyper.layer_count())) fmt::print("{}\n", line);
}

}  // namespace vkserve::cli
