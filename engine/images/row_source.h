#pragma once

#include <cstdint>
#include <span>

#include "engine/images/decode.h"

namespace vkserve::images {

/// A picture, however it is held. Threads may read it at once.
class RowSource {
public:
    virtual ~RowSource() = default;

    [[nodiscard]] virtual Size size() const = 0;

    /// Copies the rows from `first` on, each as [width][kChannels].
    virtual void read_rows(uint32_t first, std::span<uint8_t* const> rows) const = 0;
};

}  // namespace vkserve::images
