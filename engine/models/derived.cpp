#include "engine/models/derived.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/parallel.h"
#include "engine/quant/encode.h"

namespace vkserve::models {

StoredMatrix pick_rows(const StoredMatrix& matrix, RowPick pick) {
    StoredMatrix picked{matrix.format, pick.count(matrix.rows), matrix.columns, {}, matrix.scale};
    const uint64_t row_bytes = matrix.format->row_bytes(matrix.columns);
    if (pick.period == 0 || pick.period == matrix.rows) {
        picked.data = matrix.data.subspan(pick.first * row_bytes, picked.bytes());
        return picked;
    }
    picked.make = [data = matrix.data, pick, row_bytes, rows = picked.rows] {
        Bytes bytes(rows * row_bytes);
        for (uint32_t row = 0; row < rows; ++row) {
            std::ranges::copy(data.subspan(pick.source(row) * row_bytes, row_bytes), &bytes[row * row_bytes]);
        }
        return bytes;
    };
    return picked;
}

StoredMatrix quantize(const StoredMatrix& matrix, const Format& format) {
    if (matrix.format->quantized() || matrix.columns % format.block_values != 0) return matrix;
    const auto make = [matrix, &format] {
        Bytes room;
        const std::span<const std::byte> floats = matrix.read(room);
        Bytes bytes(matrix.rows * format.row_bytes(matrix.columns));
        parallel_for(matrix.rows, [&](size_t row) {
            Vector values(matrix.columns);
            matrix.format->decode(&floats[row * matrix.format->row_bytes(matrix.columns)], values);
            quant::encode(format, values, &bytes[row * format.row_bytes(matrix.columns)]);
        });
        return bytes;
    };
    return {&format, matrix.rows, matrix.columns, {}, matrix.scale, make};
}

StoredMatrix compute_matrix(uint32_t rows, uint32_t columns, std::function<void(std::span<float>)> fill) {
    return {.format = &formats::f32, .rows = rows, .columns = columns, .make = [=, fill = std::move(fill)] {
                Vector values(size_t{rows} * columns);
                fill(values);
                const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
                return Bytes(bytes.begin(), bytes.end());
            }};
}

Vector decode(const StoredMatrix& matrix) {
    Bytes room;
    Vector values(size_t{matrix.rows} * matrix.columns);
    matrix.format->decode(matrix.read(room).data(), values);
    return values;
}

}  // namespace vkserve::models
