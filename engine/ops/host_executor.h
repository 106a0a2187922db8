#pragma once

// What the executors that run on the host share. Addresses are pointers, matrices stay in place and in file order,
// and every call takes effect before it returns.

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/executor.h"

namespace vkserve::ops {

[[noreturn]] void fail_outside(Region region, uint64_t end);

/// `count` elements of a host region, from `first` on. Fails if the region does not hold them.
template <typename T>
std::span<T> elements(Region region, uint64_t first, uint64_t count) {
    if ((first + count) * sizeof(T) > region.bytes) fail_outside(region, (first + count) * sizeof(T));
    return {reinterpret_cast<T*>(region.address) + first, count};
}

template <typename T>
T& element(Region region, uint64_t index) {
    return elements<T>(region, index, 1).front();
}

template <typename T = float>
std::span<T> row_of(Region region, uint64_t row, uint64_t width) {
    return elements<T>(region, row * width, width);
}

inline const std::byte* row_of(const Matrix& matrix, uint32_t row) {
    return row_of<const std::byte>(matrix.data, row, matrix.format->row_bytes(matrix.columns)).data();
}

/// The token that an entry of a list stands for: see latest_of().
Token resolve(Token token, Region latest);

inline std::span<std::byte> bytes_of(Region region) { return elements<std::byte>(region, 0, region.bytes); }

/// The cell (see CacheLayout) of one KV head at one position of a row's sequence.
uint64_t cache_cell(const PagedKv& cache, const Heads& heads, uint32_t row, uint32_t head, uint32_t position);

/// Encodes a KV head's key and value at a row's own position.
void append_to_cache(const PagedKv& cache, const Heads& heads, uint32_t row, uint32_t head, std::span<const float> key,
                     std::span<const float> value);

class HostExecutor : public Executor {
public:
    HostExecutor();

    [[nodiscard]] uint64_t free_bytes() const final;
    Region allocate(uint64_t bytes) final;
    Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) final;
    void prepare(const std::vector<Op>& largest) final;
    std::shared_ptr<Program> compile(std::vector<Op> ops) final;
    void write(Region to, std::span<const std::byte> from) final;
    void run(const std::shared_ptr<Program>& program) final;
    void read(Region from, std::span<std::byte> to) final;
    Ticket flush() final { return ++flushes_; }
    void wait(Ticket /*ticket*/) final {}
    void start_profile() final;
    std::vector<KernelTime> stop_profile() final;

private:
    virtual void reserve_scratch(const Op& /*op*/) {}
    virtual void execute(const Op& op) = 0;

    void execute_timed(const Op& op);

    struct Free {
        void operator()(std::byte* memory) const;
    };

    // Untouched allocations and mapped weights do not show in the system's figures, so they are counted here.
    uint64_t budget_;
    uint64_t used_ = 0;
    std::vector<std::unique_ptr<std::byte, Free>> allocations_;
    Ticket flushes_ = 0;
    bool profiling_ = false;
    std::map<std::string, KernelTime> times_;
};

}  // namespace vkserve::ops
