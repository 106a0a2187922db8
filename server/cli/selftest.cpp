#include "server/cli/selftest.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/gpu/pipelines.h"
#include "engine/runtime/gpu_choice.h"
#include "server/version/version.h"

namespace vkserve::cli {
namespace {

using selftest::Fact;
using selftest::Run;

constexpr int kFormatVersion = 1;

struct Tally {
    size_t passed = 0;
    size_t failed = 0;
    double worst = 0;  // of the passes, as a share of the tolerance

    void add(const ops::CaseResult& result) {
        ++(result.passed() ? passed : failed);
        if (result.passed() && result.error > 0) worst = std::max(worst, result.error / result.tolerance);
    }
};

struct Report {
    std::vector<Fact> facts;
    std::vector<Fact> rejected;
    std::vector<Run> failures;
    std::map<std::string, std::map<std::string, Tally>> tallies;  // by op, then by rung
    std::set<std::string> kernels;
    Tally total;
    selftest::Ending ending;

    void add(const Run& run) {
        total.add(run.result);
        tallies[run.test.op][run.variant.rung].add(run.result);
        kernels.insert(run.variant.kernels.begin(), run.variant.kernels.end());
        if (!run.result.passed()) failures.push_back(run);
    }
};

/// The GPU that a model would run on; empty for the CPU.
std::string choose_device(const runtime::LoadOptions& load) {
    if (load.device == "reference") fail("the self-test compares a device with the reference, so name another");
    if (load.requires_gpu) runtime::check_gpus(load);
    if (load.device == "none") return {};
    if (load.device.find(',') != std::string::npos) fail("the self-test takes one device at a time");
    const gpu::Survey survey = gpu::survey_devices(load.device_profile);
    if (const gpu::DeviceReport* device = runtime::choose_gpu(survey, load.device)) return device->name;
    spdlog::warn("testing the CPU, as there is no usable GPU: {}", runtime::explain_no_gpu(survey));
    return {};
}

void print_header(const Report& report) {
    for (const Fact& fact : report.facts) fmt::print("{:<18}{}\n", fact.name + ":", fact.value);
    for (const Fact& rung : report.rejected) fmt::print("REJECTED {}: {}\n", rung.name, rung.value);
    fmt::print("\n");
    std::fflush(stdout);  // a driver may yet crash the process
}

void print_failure(const Run& run) {
    fmt::print("FAILED {} {}\n", run.test.op, run.test.name);
    if (!run.variant.rung.empty()) fmt::print("  rung: {}\n", run.variant.rung);
    for (const std::string& kernel : run.variant.kernels) fmt::print("  kernel: {}\n", kernel);
    fmt::print("  error: {:.3g}, tolerance: {:.3g}\n", run.result.error, run.result.tolerance);
    if (!run.result.problem.empty()) fmt::print("  problem: {}\n", run.result.problem);
    std::fflush(stdout);
}

void print_summary(const Report& report) {
    if (!report.failures.empty()) fmt::print("\n");
    if (!report.tallies.empty()) fmt::print("op            rung        passed  failed  worst pass / tolerance\n");
    for (const auto& [op, rungs] : report.tallies) {
        for (const auto& [rung, tally] : rungs) {
            fmt::print("{:<14}{:<11}{:>7}{:>8}  {:.2g}\n", op, rung, tally.passed, tally.failed, tally.worst);
        }
    }
    if (!report.ending.reason.empty()) {
        fmt::print("STOPPED with {} cases not run: {}\n", report.ending.cases_left, report.ending.reason);
    }
    fmt::print("{} passed, {} failed\n", report.total.passed, report.total.failed);
}

Json to_json(const Report& report) {
    Json json{{"format_version", kFormatVersion}};
    for (const Fact& fact : report.facts) json["system"][fact.name] = fact.value;
    json["rejected"] = json["ops"] = json["failures"] = Json::array();
    for (const Fact& rung : report.rejected) json["rejected"].push_back({{"rung", rung.name}, {"reason", rung.value}});
    for (const auto& [op, rungs] : report.tallies) {
        for (const auto& [rung, tally] : rungs) {
            json["ops"].push_back({{"op", op},
                                   {"rung", rung},
                                   {"passed", tally.passed},
                                   {"failed", tally.failed},
                                   {"worst", tally.worst}});
        }
    }
    for (const Run& run : report.failures) {
        json["failures"].push_back({{"op", run.test.op},
                                    {"shape", run.test.name},
                                    {"rung", run.variant.rung},
                                    {"kernels", run.variant.kernels},
                                    {"error", run.result.error},
                                    {"tolerance", run.result.tolerance},
                                    {"problem", run.result.problem}});
    }
    json["kernels"] = report.kernels;
    json["stopped"] = report.ending.reason;
    json["not_run"] = report.ending.cases_left;
    json["passed"] = report.total.passed;
    json["failed"] = report.total.failed;
    return json;
}

}  // namespace

bool run_selftest(const runtime::LoadOptions& load, const SelftestOptions& options) {
    const std::vector<ops::Case> cases = selftest::select_cases(options.selection);
    if (cases.empty()) spdlog::error("no case matches all of -o, --format and --case");
    const std::string gpu = choose_device(load);
    const auto open = gpu.empty() ? selftest::cpu_opener(load.threads, load.deterministic)
                                  : selftest::gpu_opener(gpu, load.device_profile, load.deterministic);
    std::unique_ptr<selftest::Subject> subject = open();

    Report report{.facts = subject->describe(), .rejected = subject->rejected()};
    report.facts.insert(report.facts.begin(), {"build", fmt::format("vkserve {}, shaders {:x}, compiler {}", version(),
                                                                    gpu::shader_hash(), __VERSION__)});
    report.facts.push_back({"profile", gpu.empty() || load.device_profile.empty() ? "none" : load.device_profile});
    if (!options.json) print_header(report);
    report.ending = selftest::run_cases(cases, std::move(subject), open, [&](const Run& run) {
        report.add(run);
        if (!options.json && !run.result.passed()) print_failure(run);
    });
    if (options.json) {
        fmt::print("{}\n", dump_json(to_json(report), 2));
    } else {
        print_summary(report);
    }
    return report.total.passed > 0 && report.total.failed == 0 && report.ending.reason.empty();
}

}  // namespace vkserve::cli
