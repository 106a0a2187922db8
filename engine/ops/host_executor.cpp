#include "engine/ops/host_executor.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <new>

#include "engine/base/error.h"
#include "engine/base/host.h"

namespace vkserve::ops {
namespace {

constexpr std::align_val_t kAlignment{128};

struct OpList final : Program {
    std::vector<Op> ops;
};

KernelTime describe(const Op& op) {
    static constexpr std::array kNames{
        "embed",     "norm",    "matmul",         "glu",      "hadamard",      "rotate_and_cache",
        "attention", "sample",  "score",          "get_rows", "set_rows",      "layer_norm",
        "soft_max",  "top_k",   "batched_matmul", "route",    "expert_matmul", "sum_experts",
        "im2col",    "conv_2d", "pool_2d",        "blend",    "delta_net",     "expert_block"};
    static_assert(kNames.size() == std::variant_size_v<Op>);
    KernelTime kernel{.name = kNames[op.index()]};
    if (const auto* matmul = std::get_if<Matmul>(&op)) {
        kernel.name +=
            fmt::format(" {} {}x{}", matmul->segments.front().format->name, matmul->out_width(), matmul->columns());
        for (const Matrix& segment : matmul->segments) kernel.weight_bytes += segment.data.bytes;
    }
    return kernel;
}

}  // namespace

void fail_outside(Region region, uint64_t end) {
    fail("an operation reaches byte {} of a region of {} bytes", end, region.bytes);
}

Token resolve(Token token, Region latest) {
    return token >= 0 ? token : std::max(element<Token>(latest, -1 - token), 0);
}

uint64_t cache_cell(const PagedKv& cache, const Heads& heads, uint32_t row, uint32_t head, uint32_t position) {
    const uint32_t first_page = element<RowPlace>(cache.places, row).first_page;
    const uint64_t page = element<uint32_t>(cache.page_lists, first_page + position / kPageTokens);
    return (page * heads.kv + head) * kPageTokens + position % kPageTokens;
}

void append_to_cache(const PagedKv& cache, const Heads& heads, uint32_t row, uint32_t head, std::span<const float> key,
                     std::span<const float> value) {
    const uint64_t cell = cache_cell(cache, heads, row, head, element<RowPlace>(cache.places, row).position);
    CacheLayout{cache.types.keys, heads.size}.encode(key, bytes_of(cache.keys), cell);
    CacheLayout{cache.types.values, heads.size}.encode(value, bytes_of(cache.values), cell);
}

HostExecutor::HostExecutor() : budget_(available_memory() / 10 * 9) {}

uint64_t HostExecutor::free_bytes() const { return budget_ - std::min(budget_, used_); }

void HostExecutor::Free::operator()(std::byte* memory) const { ::operator delete(memory, kAlignment); }

Region HostExecutor::allocate(uint64_t bytes) {
    // Left uninitialised, so that the system supplies a page only when it is first used.
    std::unique_ptr<std::byte, Free> memory(static_cast<std::byte*>(::operator new(bytes, kAlignment, std::nothrow)));
    if (!memory) fail("cannot allocate {} MiB of main memory; {} MiB are free", bytes >> 20, free_bytes() >> 20);
    used_ += bytes;
    return {reinterpret_cast<uintptr_t>(allocations_.emplace_back(std::move(memory)).get()), bytes};
}

Matrix HostExecutor::load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) {
    const uint64_t bytes = rows * format.row_bytes(columns);
    if (columns % format.block_values != 0 || data.size() < bytes) {
        fail("{} bytes do not make a {} matrix of {} x {}", data.size(), format.name, rows, columns);
    }
    used_ += bytes;
    return {&format, rows, columns, {reinterpret_cast<uintptr_t>(data.data()), bytes}};
}

void HostExecutor::prepare(const std::vector<Op>& largest) {
    for (const Op& op : largest) {
        std::visit([](const auto& one) { check_row_by_row(one); }, op);
        if (const auto* block = std::get_if<ExpertBlock>(&op)) prepare(parts_of(*block));
        reserve_scratch(op);
    }
}

std::shared_ptr<Program> HostExecutor::compile(std::vector<Op> ops) {
    prepare(ops);
    auto program = std::make_shared<OpList>();
    for (Op& op : ops) {
        const auto* attention = std::get_if<Attention>(&op);
        if (attention != nullptr && attention->rotation) program->ops.emplace_back(*attention->rotation);
        program->ops.push_back(std::move(op));
    }
    return program;
}

void HostExecutor::write(Region to, std::span<const std::byte> from) {
    std::ranges::copy(from, elements<std::byte>(to, 0, from.size()).begin());
}

void HostExecutor::read(Region from, std::span<std::byte> to) {
    std::ranges::copy(elements<std::byte>(from, 0, to.size()), to.begin());
}

void HostExecutor::run(const std::shared_ptr<Program>& program) {
    for (const Op& op : dynamic_cast<const OpList&>(*program).ops) {
        if (profiling_) {
            execute_timed(op);
        } else {
            execute(op);
        }
    }
}

void HostExecutor::execute_timed(const Op& op) {
    const auto start = std::chrono::steady_clock::now();
    execute(op);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const KernelTime kernel = describe(op);
    KernelTime& total = times_[kernel.name];
    total = {kernel.name, total.calls + 1, total.seconds + elapsed.count(), total.weight_bytes + kernel.weight_bytes};
}

void HostExecutor::start_profile() {
    times_.clear();
    profiling_ = true;
}

std::vector<KernelTime> HostExecutor::stop_profile() {
    profiling_ = false;
    std::vector<KernelTime> kernels;
    kernels.reserve(times_.size());
    for (const auto& [name, time] : times_) kernels.push_back(time);
    return kernels;
}

}  // namespace vkserve::ops
