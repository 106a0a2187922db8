#include "server/cli/bench.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <limits>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/runtime/benchmark.h"

namespace vkserve::cli {
namespace {

using runtime::BenchCase;

constexpr double kGigabyte = 1e9;

struct Result {
    BenchCase bench_case;
    double tokens_per_second = 0;  // of all the sequences together; the mean of the runs
    double deviation = 0;          // the runs' standard deviation
    double gigabytes_per_second = 0;
    runtime::Measurement measurement;  // with the slowest kernels first
};

std::vector<BenchCase> list_cases(const BenchOptions& options, uint32_t trained_context) {
    std::vector<BenchCase> cases;
    const auto add = [&](BenchCase bench_case, const std::vector<uint32_t>& lengths) {
        for (const uint32_t tokens : lengths) {
            if (tokens == 0) continue;
            if (uint64_t{bench_case.depth} + tokens > trained_context) {
                fail("{} tokens at a depth of {} exceed the model's context of {}", tokens, bench_case.depth,
                     trained_context);
            }
            bench_case.tokens = tokens;
            cases.push_back(bench_case);
        }
    };
    for (const uint32_t depth : options.depths) {
        for (const uint32_t sequences : options.sequences) {
            if (sequences == 0) fail("--sequences must be at least 1");
            add({.work = BenchCase::Work::kPrefill, .depth = depth, .sequences = sequences}, options.prefill);
            add({.work = BenchCase::Work::kDecode, .depth = depth, .sequences = sequences}, options.decode);
        }
    }
    if (cases.empty()) fail("there is nothing to measure: -p and -n are both 0");
    return cases;
}

void make_room(runtime::LoadOptions& load, const std::vector<BenchCase>& cases) {
    const uint64_t tokens = std::ranges::max(cases, {}, &BenchCase::cache_tokens).cache_tokens();
    load.context = static_cast<uint32_t>(std::min<uint64_t>(tokens, std::numeric_limits<uint32_t>::max()));
    load.sequences = std::ranges::max(cases, {}, &BenchCase::sequences).sequences;
    load.full_windows = true;
    load.states = load.sequences;
}

Result summarise(const BenchCase& bench_case, runtime::Measurement measurement) {
    const double tokens = static_cast<double>(bench_case.tokens) * bench_case.sequences;
    const auto runs = static_cast<double>(measurement.seconds.size());
    double mean = 0;
    for (const double seconds : measurement.seconds) mean += tokens / seconds / runs;
    double squares = 0;
    for (const double seconds : measurement.seconds) squares += std::pow((tokens / seconds) - mean, 2);
    std::ranges::sort(measurement.kernels, std::greater(), &ops::KernelTime::seconds);
    return {
        .bench_case = bench_case,
        .tokens_per_second = mean,
        .deviation = std::sqrt(squares / std::max(runs - 1, 1.0)),
        .gigabytes_per_second = mean / tokens * static_cast<double>(measurement.bytes) / kGigabyte,
        .measurement = std::move(measurement),
    };
}

const char* work_name(const BenchCase& bench_case) {
    return bench_case.work == BenchCase::Work::kPrefill ? "prefill" : "decode";
}

void print_heading(const models::Model& model, const runtime::ModelRunner& runner) {
    fmt::print("{} ({}, {:.2f} B parameters, {:.2f} GB) on {}\n\n", printable(model.name), model.architecture,
               static_cast<double>(model.parameters) / 1e9, static_cast<double>(model.bytes) / kGigabyte,
               runner.devices());
    fmt::print("{:<8}{:>7}{:>8}{:>11}{:>12}{:>10}{:>10}\n", "work", "tokens", "depth", "sequences", "tokens/s", "+-",
               "GB/s");
}

void print_kernels(const std::vector<ops::KernelTime>& kernels) {
    double total = 0;
    size_t width = 0;
    for (const ops::KernelTime& kernel : kernels) {
        total += kernel.seconds;
        width = std::max(width, kernel.name.size());
    }
    fmt::print("    {:<{}}{:>9}{:>12}{:>8}{:>12}{:>10}\n", "kernel", width, "calls", "ms", "%", "us/call", "GB/s");
    for (const ops::KernelTime& kernel : kernels) {
        const double rate = static_cast<double>(kernel.weight_bytes) / kernel.seconds / kGigabyte;
        fmt::print("    {:<{}}{:>9}{:>12.3f}{:>8.1f}{:>12.2f}{:>10}\n", kernel.name, width, kernel.calls,
                   kernel.seconds * 1e3, 100 * kernel.seconds / total,
                   kernel.seconds * 1e6 / static_cast<double>(kernel.calls),
                   kernel.weight_bytes > 0 ? fmt::format("{:.1f}", rate) : "");
    }
}

void print_row(const Result& result) {
    const BenchCase& bench_case = result.bench_case;
    fmt::print("{:<8}{:>7}{:>8}{:>11}{:>12.2f}{:>10.2f}{:>10.2f}\n", work_name(bench_case), bench_case.tokens,
               bench_case.depth, bench_case.sequences, result.tokens_per_second, result.deviation,
               result.gigabytes_per_second);
    if (!result.measurement.kernels.empty()) print_kernels(result.measurement.kernels);
    std::fflush(stdout);
}

Json as_json(const Result& result) {
    Json json{
        {"work", work_name(result.bench_case)},
        {"tokens", result.bench_case.tokens},
        {"depth", result.bench_case.depth},
        {"sequences", result.bench_case.sequences},
        {"tokens_per_second", result.tokens_per_second},
        {"standard_deviation", result.deviation},
        {"gigabytes_per_second", result.gigabytes_per_second},
        {"bytes", result.measurement.bytes},
        {"seconds", result.measurement.seconds},
    };
    for (const ops::KernelTime& kernel : result.measurement.kernels) {
        json["kernels"].push_back({{"name", kernel.name},
                                   {"calls", kernel.calls},
                                   {"seconds", kernel.seconds},
                                   {"weight_bytes", kernel.weight_bytes}});
    }
    return json;
}

}  // namespace

void run_bench(const std::shared_ptr<const models::Model>& model, runtime::LoadOptions load,
               const BenchOptions& options) {
    if (model->hyper.encodes) fail("{}: an encoder generates no tokens to time", printable_path(model->path));
    if (options.repetitions == 0) fail("-r must be at least 1");
    const std::vector<BenchCase> cases = list_cases(options, model->hyper.context);
    make_room(load, cases);
    const std::unique_ptr<runtime::ModelRunner> runner = runtime::make_runner(model, load);
    BenchCase previous;
    const auto measure = [&](const BenchCase& bench_case) {
        return summarise(bench_case,
                         runtime::measure(*runner, *model, load.cache_types, bench_case, options.repetitions,
                                          options.profile, std::exchange(previous, bench_case)));
    };

    if (!options.json) {
        print_heading(*model, *runner);
        for (const BenchCase& bench_case : cases) print_row(measure(bench_case));
        return;
    }
    Json report{
        {"model", model->name},
        {"architecture", model->architecture},
        {"parameters", model->parameters},
        {"bytes", model->bytes},
        {"devices", runner->devices()},
        {"step_tokens", runner->limits().step_tokens},
        {"flash_attention", load.flash_attention},
        {"cache_type_k", name_of(load.cache_types.keys)},
        {"cache_type_v", name_of(load.cache_types.values)},
    };
    for (const BenchCase& bench_case : cases) report["results"].push_back(as_json(measure(bench_case)));
    fmt::print("{}\n", dump_json(report, 2));
}

}  // namespace vkserve::cli
