#pragma once

#include <cstdint>

#include "engine/cpu/thread_pool.h"

namespace vkserve::images {

/// The threads that work on one picture: the caller, and helpers if the picture is large. All crews together have
/// fewer helpers than there are cores, so under load each caller works alone.
class Crew {
public:
    /// `pixels` is the number that will be read and written.
    explicit Crew(uint64_t pixels) : helpers_(pixels), pool_(helpers_.count + 1) {}

    cpu::ThreadPool& pool() { return pool_; }

private:
    struct Helpers {
        explicit Helpers(uint64_t pixels);
        Helpers(const Helpers&) = delete;
        Helpers& operator=(const Helpers&) = delete;
        ~Helpers();

        uint32_t count = 0;
    };

    Helpers helpers_;
    cpu::ThreadPool pool_;
};

}  // namespace vkserve::images
