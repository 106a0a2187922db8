#pragma once

// Each sweep prints a line for each op and size: the present choice, and then the fastest tilings, in microseconds an
// op with its barriers.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gpu/executor.h"

namespace vkserve::gpu::sweeps {

inline constexpr uint64_t kRotatedBytes = 256 << 20;  // well past any L2 cache

struct Variant {
    std::string name;
    Tuning tuning;
    double microseconds = 0;
};

struct Race {
    std::string title;
    std::vector<ops::Op> ops;
    std::vector<Variant> variants;
};

/// Times each race's ops, one after another, under each variant. Prints all those within half of the fastest.
/// The pipelines of all are built at once, which keeps more cores busy.
void run_races(Executor& executor, std::vector<Race> races);
void race(Executor& executor, const std::string& title, const std::vector<ops::Op>& ops, std::vector<Variant> variants);

/// Random bits that are small numbers, whether they are read as halves or as floats.
std::vector<std::byte> noise(uint64_t bytes);

/// Weights of noise(), which every kernel may take.
ops::Matrix load_noise(Executor& executor, const Format& format, uint32_t rows, uint32_t columns,
                       std::span<const std::byte> weights);

template <typename T>
ops::Region upload(Executor& executor, const std::vector<T>& values) {
    const ops::Region region = executor.allocate(values.size() * sizeof(T));
    executor.write(region, std::as_bytes(std::span(values)));
    return region;
}

using Counts = std::vector<uint32_t>;  // of tokens

/// With a `format`, every matrix has it. False if there is no such model.
bool sweep_products(Executor& executor, std::string_view model, const Format* format, const Counts& counts);
void sweep_experts(Executor& executor, const Counts& counts);
void sweep_expert_blocks(Executor& executor, const Counts& counts);
void sweep_attention(Executor& executor, uint32_t sequences, uint32_t rows, uint32_t depth, ops::Heads heads);
void sweep_delta(Executor& executor, uint32_t value_heads, uint32_t sequences, uint32_t rows);

}  // namespace vkserve::gpu::sweeps
