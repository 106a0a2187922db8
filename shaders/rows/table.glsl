// What the kernels on an ops::Table share. Its rows are laid out as the cells of a KV cache, or else are plain floats.

layout(constant_id = 1) const uint TYPE = 0;       // an ops::CacheType, or F32
layout(constant_id = 2) const uint HEAD_SIZE = 2;  // the width, rounded up to whole pairs

layout(push_constant) uniform Args {
    Address table, indices, rows;
    uint table_rows, width;
    GRID_SLICE;
} args;

#include "attention/cells.glsl"

const uint F32 = 4;
