#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace vkserve::hub {

/// Such as "269.1 MB".
std::string describe_bytes(uint64_t bytes);

/// Shows how far one file has come: a bar if standard error is a terminal, and otherwise a line every few seconds.
class Progress {
public:
    Progress(std::string name, uint64_t done, uint64_t total);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    void update(uint64_t done);

private:
    using Clock = std::chrono::steady_clock;

    std::string name_;
    uint64_t done_at_start_;
    uint64_t total_;
    bool on_terminal_;
    bool bar_drawn_ = false;
    Clock::time_point start_ = Clock::now();
    Clock::time_point last_shown_ = start_;
};

}  // namespace vkserve::hub
