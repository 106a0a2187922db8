// Reading the planes of a weight matrix; engine/quant/tiles.h describes them. The includer declares COLUMNS.
//
// A decoder in formats/ supplies
//   Block                      the bits of 32 weights of one row, as loaded
//   Block load_block(Spot)
// and then, for a float format,
//   vec4 block_quad(Block, q)  weights 4q to 4q + 3
// or, for a quantized one, what lib/codes.glsl asks for.

const uint TILE_ROWS = 8;
const uint BLOCKS = CEIL_DIV(COLUMNS, 32);

// Where a block is.
struct Spot {
    Address matrix;
    uint tile;  // bytes into the matrix
    uint block;
    uint row;  // of the tile
};

// The bytes in a plane with `bytes` for each row and block.
#define PLANE(bytes) ((bytes) * TILE_ROWS * BLOCKS)

// Each takes the plane's offset in the tile, in bytes, and a group of the plane.
uvec4 load_16_bytes(Spot spot, uint plane, uint group) {
    return Words4(spot.matrix).at[(spot.tile + plane) / 16 + group * TILE_ROWS + spot.row];
}
uvec2 load_8_bytes(Spot spot, uint plane, uint group) {
    return Words2(spot.matrix).at[(spot.tile + plane) / 8 + group * TILE_ROWS + spot.row];
}
uint load_4_bytes(Spot spot, uint plane, uint group) {
    return Words(spot.matrix).at[(spot.tile + plane) / 4 + group * TILE_ROWS + spot.row];
}
// In the low half of the result.
uint load_2_bytes(Spot spot, uint plane, uint group) {
    return Words(spot.matrix).at[(spot.tile + plane) / 4 + group * TILE_ROWS / 2 + spot.row / 2] >> spot.row % 2 * 16;
}

// The parts of a quad's four codes, each in its place within their bytes.
uint nibbles_of(uvec4 nibbles, uint quad) { return nibbles[quad / 2] >> quad % 2 * 4 & 0x0f0f0f0fu; }
uint fifth_bits_of(uint bits, uint quad) { return (quad < 4 ? bits << 4 - quad : bits >> quad - 4) & 0x10101010u; }
uint top_pairs_of(uvec2 pairs, uint quad) {
    const uint word = pairs[quad / 4], low = quad % 4 * 2;
    return (low < 4 ? word << 4 - low : word >> low - 4) & 0x30303030u;
}

// The scale and the minimum of a block of Q4_K or Q5_K.
vec2 load_k_scales(Spot spot, uint plane) {
    const uvec4 entry = load_16_bytes(spot, plane, spot.block / 8);
    const uint j = spot.block % 8;
    const uint low = (j < 4 ? entry.y : entry.z) >> j % 4 * 8;
    return unpackHalf2x16(entry.x) * vec2(low & 63, (low >> 6 & 3) | (entry.w >> j * 4 & 15) << 2);
}
