#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "server/http/record.h"

namespace vkserve::api {

/// How many requests have ended with each status. Any number of threads may use it at once.
class ReplyCounts {
public:
    void add(const http::Record& record) {
        if (record.is_routine()) return;
        const std::scoped_lock lock(mutex_);
        ++counts_[record.status];
    }

    [[nodiscard]] std::map<int, uint64_t> by_status() const {
        const std::scoped_lock lock(mutex_);
        return counts_;
    }

private:
    mutable std::mutex mutex_;
    // Prometheus sees no rise in a series that begins at 1, so those that alerts watch are there from the start.
    std::map<int, uint64_t> counts_{{200, 0}, {400, 0}, {429, 0}, {499, 0}, {500, 0}, {503, 0}};
};

}  // namespace vkserve::api
