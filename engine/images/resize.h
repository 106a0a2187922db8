#pragma once

#include <cstdint>
#include <vector>

#include "engine/images/mosaic.h"
#include "engine/images/taps.h"

namespace vkserve::images {

/// One or more resizes in a row, each with the result of Pillow's. The pictures in between never exist as a whole: a
/// few of their rows at a time stay in the processor's cache.
class Resize {
public:
    /// A change of the width or of the height.
    struct Pass {
        bool is_across;
        Size to;
        Taps taps;
    };

    /// `sizes` begins with that of the source.
    Resize(const std::vector<Size>& sizes, Filter filter);

    /// Fills one of `bands` equal ranges of rows. Threads may run different bands at once.
    void run(const RowSource& from, Mosaic& to, uint32_t band, uint32_t bands) const;

private:
    std::vector<Pass> passes_;
};

}  // namespace vkserve::images
