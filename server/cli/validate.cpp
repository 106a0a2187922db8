// `vkserve validate`

#include "server/promote/validate/validate.h"

#include <nlohmann/json.hpp>

#include "server/cli/commands.h"
#include "server/cli/projector.h"
#include "server/promote/output_file.h"
#include "server/promote/render/render.h"

namespace vkserve::cli {
namespace {

/// What is wrong here is the user's to mend, and is found before the long work starts.
promote::Workload read_inputs(const Options& options) {
    try {
        promote::Workload workload = promote::read_workload(options.validate.workload);
        std::vector<std::filesystem::path> inputs = workload.paths;
        inputs.insert(inputs.end(), {options.validate.workload, options.model.path,
                                     options.backend.load.weights.projector, options.backend.load.weights.draft});
        if (!promote::names_standard_output(options.validate.out))
            promote::check_output_path(options.validate.out, inputs);
        return workload;
    } catch (const Error& error) {
        throw UsageError(error.what());
    }
}

/// The passes download nothing, so they are told of the draft model, and of a projector that was found and can be used.
std::vector<std::string> pass_arguments(const Options& options, const HubModel& files) {
    std::vector<std::string> arguments = options.validate.arguments;
    const std::filesystem::path draft = with_located_draft(options).load.weights.draft;
    if (!draft.empty()) arguments.insert(arguments.end(), {"--spec-draft-model", draft});
    if (files.projector.empty()) return arguments;
    load_with_projector(files.projector, options.backend, [&](const api::BackendOptions& settings) {
        describe_plan(files.model, settings);
        if (!settings.load.weights.projector.empty()) arguments.insert(arguments.end(), {"--mmproj", files.projector});
    });
    return arguments;
}

promote::Report make_report(const promote::Workload& workload, const Options& options) {
    const ValidateOptions& validate = options.validate;
    if (validate.url.empty()) {
        const HubModel files = locate_with_projector(options);
        return promote::validate_build(workload, {pass_arguments(options, files), files.model,
                                                  options.backend.load.deterministic, validate.request_timeout});
    }
    const std::vector<std::string>& keys = options.http.api_keys;
    return promote::validate_url(
        workload, {validate.url, keys.empty() ? "" : keys.front(), options.backend.alias, validate.request_timeout},
        locate_model(options.model), options.backend.load.weights.projector);
}

}  // namespace

void run_validate(const Options& options) {
    const promote::Report report = make_report(read_inputs(options), options);
    const std::string text = dump_json(promote::report_json(report), 1) + '\n';
    if (promote::names_standard_output(options.validate.out)) return fmt::print("{}", text);
    promote::write_output_file(options.validate.out, text);
    fmt::print("{}", promote::summarize(report));
}

}  // namespace vkserve::cli
