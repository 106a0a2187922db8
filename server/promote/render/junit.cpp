// A suite for each verdict, and a case for each finding. An inconclusive one is an error, as a skip would show green.

#include <algorithm>

#include "server/promote/render/markup.h"
#include "server/promote/render/render.h"

namespace vkserve::promote {
namespace {

Markup test_case(const Finding& finding, const std::string& suite) {
    const auto& [status, subject, result, detail] = finding;
    const Markup outcome = status == Status::kPassed ? markup("<system-out>{}: {}</system-out>", result, detail)
                                                     : markup(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                                                              status == Status::kBlocked ? "failure" : "error",
                                                              name_of(status), result, detail);
    return markup("    <testcase classname=\"{}\" name=\"{}\" time=\"0\">{}</testcase>\n", suite, subject, outcome);
}

Markup counts(const std::vector<Finding>& findings) {
    return markup(R"(tests="{}" failures="{}" errors="{}")", findings.size(),
                  std::ranges::count(findings, Status::kBlocked, &Finding::status),
                  std::ranges::count(findings, Status::kInconclusive, &Finding::status));
}

}  // namespace

std::string render_junit(const Comparison& comparison) {
    Markup suites;
    std::vector<Finding> all;
    for (const Verdict& verdict : comparison.verdicts) {
        Markup cases;
        for (const Finding& finding : verdict.findings) cases += test_case(all.emplace_back(finding), verdict.name);
        suites +=
            markup("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n", verdict.name, counts(verdict.findings), cases);
    }
    return markup(
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"vkserve compare\" "
               "{}>\n{}</testsuites>\n",
               counts(all), suites)
        .text();
}

}  // namespace vkserve::promote
