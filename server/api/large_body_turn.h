#pragma once

#include <cstddef>
#include <mutex>

#include "engine/base/host.h"

namespace vkserve::api {

/// Parsing and tokenizing a body can take 40 times its size in memory, so large ones take turns at that.
class LargeBodyTurn {
public:
    static constexpr size_t kLargeBytes = size_t{256} << 10;

    /// Waits only if the body is large.
    LargeBodyTurn(std::mutex& mutex, size_t body_bytes) : lock_(mutex, std::defer_lock), body_bytes_(body_bytes) {
        if (body_bytes > kLargeBytes) lock_.lock();
    }
    LargeBodyTurn(const LargeBodyTurn&) = delete;
    LargeBodyTurn& operator=(const LargeBodyTurn&) = delete;
    ~LargeBodyTurn() {
        if (body_bytes_ > kLargeBytes) return_freed_memory();
    }

    /// Files take little more memory than their size, and long to decode. So the turn ends early if the rest is small.
    void set_files_aside(size_t file_bytes) {
        const size_t spelled = file_bytes + file_bytes * 2 / 5;  // in base64, with line breaks
        if (lock_.owns_lock() && body_bytes_ <= spelled + kLargeBytes) lock_.unlock();
    }

private:
    std::unique_lock<std::mutex> lock_;
    size_t body_bytes_;
};

}  // namespace vkserve::api
