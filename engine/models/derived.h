#pragma once

// Matrices that no file holds as such. Each is made only when it is loaded, so opening a model stays quick.

#include <cstdint>

#include "engine/models/weights.h"

namespace vkserve::models {

/// `run` rows from `first` on, out of every `period`. A period of 0 takes all the rows.
struct RowPick {
    uint32_t first = 0;
    uint32_t run = 0;
    uint32_t period = 0;

    [[nodiscard]] uint32_t count(uint32_t rows) const { return period == 0 ? rows : rows / period * run; }
    [[nodiscard]] uint32_t source(uint32_t row) const {
        return period == 0 ? row : row / run * period + first + row % run;
    }
};

/// Of a matrix that is in a file.
StoredMatrix pick_rows(const StoredMatrix& matrix, RowPick pick);

/// As Q8_0 or Q4_0, if it is stored as floats and its rows are whole blocks. Otherwise as it is.
StoredMatrix quantize(const StoredMatrix& matrix, const Format& format);

/// f32 values that `fill` writes over zeros.
StoredMatrix compute_matrix(uint32_t rows, uint32_t columns, std::function<void(std::span<float>)> fill);

/// [rows][columns], without its scale.
Vector decode(const StoredMatrix& matrix);

}  // namespace vkserve::models
