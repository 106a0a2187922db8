// `vkserve validate`

#include "server/promote/validate/validate.h"

#include <nlohmann/json.hpp>

#include "server/cli/commands.h"
#include "server/promote/output_file.h"
#include "server/promote/render/render.h"

namespace vkserve::cli {
namespace {

/// What is wrong here is the user's to mend, and is found before the long work starts.
promote::Workload read_inputs(const Options& options) {
    try {
        promote::Workload workload = promote::read_workload(options.validate.workload);
        std::vector<std::filesystem::path> inputs = workload.paths;
        inputs.insert(inputs.end(), {options.validate.workload, options.model.path});
        if (!promote::names_standard_output(options.validate.out))
            promote::check_output_path(options.validate.out, inputs);
        return workload;
    } catch (const Error& error) {
        throw UsageError(error.what());
    }
}

promote::Report make_report(const promote::Workload& workload, const Options& options) {
    const ValidateOptions& validate = options.validate;
    const std::filesystem::path model = locate_model(options.model);
    if (validate.url.empty()) {
        return promote::validate_build(
            workload, {validate.arguments, model, options.backend.load.deterministic, validate.request_timeout});
    }
    const std::vector<std::string>& keys = options.http.api_keys;
    return promote::validate_url(
        workload, {validate.url, keys.empty() ? "" : keys.front(), options.backend.alias, validate.request_timeout},
        model);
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
