#pragma once

// How ops name memory.

#include <cstdint>

#include "engine/quant/format.h"

namespace vkserve::ops {

/// A range of an executor's memory, aligned to 4 bytes at least. Only that executor can make sense of the address.
struct Region {
    uint64_t address = 0;
    uint64_t bytes = 0;

    [[nodiscard]] bool empty() const { return bytes == 0; }
    [[nodiscard]] Region slice(uint64_t offset, uint64_t size) const { return {address + offset, size}; }
    [[nodiscard]] Region first(uint64_t size) const { return slice(0, size); }
};

/// Weights [rows][columns], in the layout of the executor that loaded them.
struct Matrix {
    const Format* format = nullptr;
    uint32_t rows = 0;
    uint32_t columns = 0;
    Region data;
    bool fits_half = false;  // the executor has checked that the values survive narrowing to fp16
    float bound = 1;         // if fits_half: no value has a larger magnitude
    float typical = 0;       // if fits_half: the median magnitude of a sample
};

}  // namespace vkserve::ops
