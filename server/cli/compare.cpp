// `vkserve compare`

#include <fmt/format.h>

#include <array>

#include "server/cli/commands.h"
#include "server/promote/output_file.h"
#include "server/promote/render/render.h"

namespace vkserve::cli {
namespace {

struct Rendering {
    const std::string& path;
    std::string (*render)(const promote::Comparison&);
};

}  // namespace

int run_compare(const CompareOptions& options) {
    const std::array<Rendering, 3> renderings{{{options.json, promote::render_json},
                                               {options.junit, promote::render_junit},
                                               {options.html, promote::render_html}}};
    std::optional<Rendering> printed;
    std::vector<Rendering> written;
    std::vector<std::filesystem::path> files{options.reports[0], options.reports[1], options.sign_offs};
    for (const Rendering& rendering : renderings) {
        if (promote::names_standard_output(rendering.path)) {
            if (printed) fail("only one of --json, --junit and --html can go to standard output");
            printed.emplace(rendering);
        } else if (!rendering.path.empty()) {
            promote::check_output_path(rendering.path, files);
            files.emplace_back(rendering.path);
            written.push_back(rendering);
        }
    }

    const promote::Report baseline = promote::read_report(options.reports[0]);
    const promote::Report candidate = promote::read_report(options.reports[1]);
    promote::Policy policy = options.policy;
    if (!options.sign_offs.empty()) policy.sign_offs = promote::read_sign_offs(options.sign_offs);
    const promote::Comparison comparison = promote::compare(baseline, candidate, policy);

    for (const auto& [path, render] : written) promote::write_output_file(path, render(comparison));
    fmt::print("{}", (printed ? printed->render : promote::render_text)(comparison));
    if (comparison.status() == promote::Status::kPassed) return kExitSuccess;
    return comparison.status() == promote::Status::kBlocked ? kExitBlocked : kExitInconclusive;
}

}  // namespace vkserve::cli
