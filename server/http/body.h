#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "server/http/error.h"
#include "server/http/limits.h"

namespace vkserve::http {

/// A request's body, which counts towards the memory of all bodies as its bytes arrive. A length that is only
/// declared costs nothing, so claiming one keeps nobody out.
class Body {
public:
    Body(const Limits& limits, std::atomic<size_t>& all_bytes) : limits_(limits), all_bytes_(all_bytes) {}
    Body(const Body&) = delete;
    Body& operator=(const Body&) = delete;
    ~Body() { all_bytes_ -= counted_; }

    /// Returns false if the memory for bodies is used up.
    [[nodiscard]] bool append(std::string_view bytes);

    /// Appends what these zstd frames hold. Throws if they are broken, or hold too much.
    void append_unpacked(std::string_view frames);

    [[nodiscard]] std::string_view text() const { return text_; }

private:
    const Limits& limits_;
    std::atomic<size_t>& all_bytes_;
    size_t counted_ = 0;
    std::string text_;
};

Problem body_too_large(const Limits& limits);
Problem no_memory_for_body();

}  // namespace vkserve::http
