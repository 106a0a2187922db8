// Timing ops, and data for them.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>

#include "bench/sweeps/sweeps.h"
#include "engine/base/integers.h"

namespace vkserve::gpu::sweeps {
namespace {

constexpr double kShownSlowdown = 1.15;

double time_run(Executor& executor, const std::shared_ptr<ops::Program>& program, int runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) executor.run(program);
    executor.finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

}  // namespace

void race(Executor& executor, const std::string& title, const std::vector<ops::Op>& ops,
          std::vector<Variant> variants) {
    variants.insert(variants.begin(), {"now"});
    std::vector<std::vector<Stage>> lowered;
    std::vector<Stage> all;
    for (const Variant& variant : variants) {
        executor.set_tuning(variant.tuning);
        std::ranges::copy(lowered.emplace_back(executor.lower(ops)), std::back_inserter(all));
    }
    executor.build(all);
    for (size_t i = 0; i < variants.size(); ++i) {
        const auto program = executor.record(std::move(lowered[i]));
        const double once = time_run(executor, program, i == 0 ? 20 : 1);  // the first also raises the clocks
        const double seconds = time_run(executor, program, std::clamp(static_cast<int>(0.01 / once), 1, 100));
        variants[i].microseconds = seconds * 1e6 / static_cast<double>(ops.size());
    }
    std::ranges::sort(variants.begin() + 1, variants.end(), {}, &Variant::microseconds);
    const double slowest = kShownSlowdown * variants.at(std::min<size_t>(1, variants.size() - 1)).microseconds;
    variants.erase(std::ranges::upper_bound(variants.begin() + 1, variants.end(), slowest, {}, &Variant::microseconds),
                   variants.end());
    fmt::print("{:<16}", title);
    for (const Variant& variant : variants) fmt::print(" {}={:.1f}", variant.name, variant.microseconds);
    fmt::print("\n");
}

std::vector<std::byte> noise(uint64_t bytes) {
    std::mt19937_64 random(1);
    std::vector<std::byte> data(round_up(bytes, 8));
    for (size_t at = 0; at < data.size(); at += 8) {
        const uint64_t word = (random() & 0x83ff83ff83ff83ffULL) | 0x1000100010001000ULL;
        std::memcpy(&data[at], &word, sizeof word);
    }
    data.resize(bytes);
    return data;
}

ops::Matrix load_noise(Executor& executor, const Format& format, uint32_t rows, uint32_t columns,
                       std::span<const std::byte> weights) {
    ops::Matrix matrix = executor.load(format, rows, columns, weights);
    matrix.fits_half = true;
    matrix.typical = matrix.bound;
    return matrix;
}

}  // namespace vkserve::gpu::sweeps
