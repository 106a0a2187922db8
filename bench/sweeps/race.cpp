// Timing ops, and data for them.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>

#include "bench/sweeps/sweeps.h"
#include "engine/base/integers.h"

namespace vkserve::gpu::sweeps {
namespace {

constexpr double kShownSlowdown = 1.5;
constexpr double kWarmUpSeconds = 0.5;

double time_run(Executor& executor, const std::shared_ptr<ops::Program>& program, int runs) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < runs; ++i) executor.run(program);
    executor.finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

/// The device's clocks fall while the host compiles, and until they have risen a kernel can take three times as long.
void warm_up(Executor& executor, const Race& race) {
    executor.set_tuning({});
    const auto program = executor.record(executor.lower(race.ops));
    for (double seconds = 0; seconds < kWarmUpSeconds;) seconds += time_run(executor, program, 1);
}

void run_race(Executor& executor, Race& race) {
    std::vector<Variant>& variants = race.variants;
    for (Variant& variant : variants) {
        executor.set_tuning(variant.tuning);
        const auto program = executor.record(executor.lower(race.ops));
        const double once = time_run(executor, program, 1);
        const int runs = std::clamp(static_cast<int>(0.004 / once), 1, 100);
        const auto timing = [&] { return time_run(executor, program, runs); };
        variant.microseconds = std::min({timing(), timing(), timing()}) * 1e6 / static_cast<double>(race.ops.size());
    }
    std::ranges::sort(variants.begin() + 1, variants.end(), {}, &Variant::microseconds);
    const double slowest = kShownSlowdown * variants.at(std::min<size_t>(1, variants.size() - 1)).microseconds;
    variants.erase(std::ranges::upper_bound(variants.begin() + 1, variants.end(), slowest, {}, &Variant::microseconds),
                   variants.end());
    fmt::print("{:<16}", race.title);
    for (const Variant& variant : variants) fmt::print(" {}={:.1f}", variant.name, variant.microseconds);
    fmt::print("\n");
    std::fflush(stdout);
}

}  // namespace

void run_races(Executor& executor, std::vector<Race> races) {
    std::vector<Stage> all;
    for (Race& race : races) {
        race.variants.insert(race.variants.begin(), {"now"});
        for (const Variant& variant : race.variants) {
            executor.set_tuning(variant.tuning);
            std::ranges::move(executor.lower(race.ops), std::back_inserter(all));
        }
    }
    executor.build(all);
    if (!races.empty()) warm_up(executor, races.front());
    for (Race& race : races) run_race(executor, race);
}

void race(Executor& executor, const std::string& title, const std::vector<ops::Op>& ops,
          std::vector<Variant> variants) {
    run_races(executor, {{title, ops, std::move(variants)}});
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
