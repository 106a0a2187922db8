#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/ops.h"

namespace vkserve::ops {

/// Ops made ready for one executor, to be run any number of times. Must not outlive the executor.
class Program {
public:
    virtual ~Program() = default;
};

/// The time that one kernel took while profiling was on.
struct KernelTime {
    std::string name;
    uint64_t calls = 0;
    double seconds = 0;
    uint64_t weight_bytes = 0;  // read by all the calls together
};

/// The mean number of positions that a row attends to, among a step's runs of one row and among its longer runs.
struct Depths {
    uint32_t single = UINT32_MAX;
    uint32_t longer = UINT32_MAX;
};

/// Owns memory on one device and runs ops there. One thread at a time uses it. Failures are exceptions.
///
/// write(), run() and read() form a queue and take effect in order, at once or as late as the wait() for the
/// next flush(). Up to two flushes may be in flight; a third waits for the first.
class Executor {
public:
    using Ticket = uint64_t;

    virtual ~Executor() = default;

    /// The device, as users name it: "CPU", "Vulkan0".
    [[nodiscard]] virtual std::string name() const = 0;

    /// Bytes that can still be allocated or loaded, with headroom already taken off.
    [[nodiscard]] virtual uint64_t free_bytes() const = 0;

    /// The most bytes that one call of allocate() can give.
    [[nodiscard]] virtual uint64_t largest_region() const { return UINT64_MAX; }

    /// Memory of unspecified content, aligned to 128 bytes, that lives as long as the executor.
    virtual Region allocate(uint64_t bytes) = 0;

    /// Makes a matrix in file order usable by ops. `data` must outlive the executor, which may read it in place.
    /// Load the segments of one Matmul one after another: a GPU can then treat them as one.
    virtual Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) = 0;

    /// The same for a matrix whose rows are also looked up, which therefore stays on one device.
    virtual Matrix load_table(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) {
        return load(format, rows, columns, data);
    }

    /// As load(), but queued like a write() to the start of `room`, so that many matrices can take turns there.
    virtual Matrix load_into(Region room, const Format& format, uint32_t rows, uint32_t columns,
                             std::span<const std::byte> data) {
        write(room, data);
        return {&format, rows, columns, room.first(data.size())};
    }

    /// Builds the kernels and reserves the scratch memory that these ops need, at their row counts and at all smaller
    /// ones. Compiling such ops then costs only the time to record them.
    virtual void prepare(const std::vector<Op>& largest) = 0;

    /// Keeps the kernels built so far for later runs of the program, where that is possible. Never fails.
    virtual void save_kernels() {}

    virtual std::shared_ptr<Program> compile(std::vector<Op> ops) = 0;

    /// `from` is copied before the call returns. Its size is a multiple of 4, and at most `to.bytes`.
    virtual void write(Region to, std::span<const std::byte> from) = 0;
    virtual void run(const std::shared_ptr<Program>& program) = 0;
    /// Helps to predict the time of the next run(), and changes no result. Without it, every row counts as deepest.
    virtual void expect(Depths /*depths*/) {}
    /// `to` must stay valid until the flush is waited for. Its size is a multiple of 4, and at most `from.bytes`.
    virtual void read(Region from, std::span<std::byte> to) = 0;

    virtual Ticket flush() = 0;
    virtual void wait(Ticket ticket) = 0;
    void finish() { wait(flush()); }

    /// Times every kernel from now on, which may slow it down.
    virtual void start_profile() = 0;
    virtual std::vector<KernelTime> stop_profile() = 0;
};

}  // namespace vkserve::ops
