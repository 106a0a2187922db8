#pragma once

// How ops name memory.

#include <cstdint>
#include <span>
#include <vector>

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
    uint64_t codebook = 0;   // on a GPU: the address of Format::codebook
    float scale = 1;         // multiplies the products; only Matmul takes any other than 1
    // A GPU keeps a matrix that is past its largest allocation in *shards*, each with the next `shard_rows` rows (whole
    // tiles), or with the last ones. `data` is then empty. The executor owns the list.
    std::span<const Region> shards;
    uint32_t shard_rows = 0;

    /// Rows from `first_row` on, as a matrix that lies in one piece.
    struct Piece;
    /// The shards, or else the whole matrix. A kernel is launched once for each.
    [[nodiscard]] std::vector<Piece> pieces() const;
};

struct Matrix::Piece {
    Matrix matrix;
    uint32_t first_row = 0;
};

inline std::vector<Matrix::Piece> Matrix::pieces() const {
    if (shards.empty()) return {{*this, 0}};
    std::vector<Piece> all;
    for (uint32_t first = 0; first < rows; first += shard_rows) {
        const uint32_t count = rows - first < shard_rows ? rows - first : shard_rows;
        all.push_back(
            {{format, count, columns, shards[first / shard_rows], fits_half, bound, typical, codebook, scale}, first});
    }
    return all;
}

/// x * weight / sqrt(mean(x * x) + epsilon)
struct RmsNorm {
    Region weight;  // [width]
    float epsilon = 0;
};

}  // namespace vkserve::ops
