// Reading the planes of a weight matrix; engine/quant/tiles.h describes them. The includer declares COLUMNS.
//
// A decoder in formats/ supplies
//   Block                      the bits of 32 weights of one row, as loaded
//   Block load_block(Spot)     which computes nothing from them, so that it can run long before they are needed
// and then, for a float format,
//   vec4 block_quad(Block, q)  weights 4q to 4q + 3
// or, for a quantized one, what lib/codes.glsl asks for.

const uint TILE_ROWS = 8, STRIPE = 4;
const uint BLOCKS = CEIL_DIV(COLUMNS, 32 * STRIPE) * STRIPE;

// Where a block is.
struct Spot {
    Address matrix;
    uint tile;  // bytes into the matrix
    uint block;
    uint row;  // of the tile
};

// A word, of which one half is meant.
struct Word {
    uint bits;
    uint half_index;
};

// In the low half of the result.
uint half_of(Word word) { return word.bits >> word.half_index * 16; }

// The bytes in a plane with `bytes` for each row and block.
#define PLANE(bytes) ((bytes) * TILE_ROWS * BLOCKS)

// Each of these takes the plane's offset in the tile, in bytes. A 2-byte entry comes with its neighbour in a word.

uint entry_of(Spot spot) { return (spot.block / STRIPE * TILE_ROWS + spot.row) * STRIPE + spot.block % STRIPE; }
uvec4 load_16_bytes(Spot spot, uint plane) { return Words4(spot.matrix).at[(spot.tile + plane) / 16 + entry_of(spot)]; }
uvec2 load_8_bytes(Spot spot, uint plane) { return Words2(spot.matrix).at[(spot.tile + plane) / 8 + entry_of(spot)]; }
uint load_4_bytes(Spot spot, uint plane) { return Words(spot.matrix).at[(spot.tile + plane) / 4 + entry_of(spot)]; }
Word load_2_bytes(Spot spot, uint plane) {
    return Word(Words(spot.matrix).at[(spot.tile + plane) / 4 + entry_of(spot) / 2], spot.block % 2);
}

uint super_entry_of(Spot spot) { return spot.block / 8 * TILE_ROWS + spot.row; }
Word load_super_2_bytes(Spot spot, uint plane) {
    return Word(Words(spot.matrix).at[(spot.tile + plane) / 4 + super_entry_of(spot) / 2], spot.row % 2);
}

// The parts of a quad's four codes, each in its place within their bytes.
uint nibbles_of(uvec4 nibbles, uint quad) { return nibbles[quad / 2] >> quad % 2 * 4 & 0x0f0f0f0fu; }
uint fifth_bits_of(uint bits, uint quad) { return (quad < 4 ? bits << 4 - quad : bits >> quad - 4) & 0x10101010u; }
uint top_pairs_of(uvec2 pairs, uint quad) {
    const uint word = pairs[quad / 4], low = quad % 4 * 2;
    return (low < 4 ? word << 4 - low : word >> low - 4) & 0x30303030u;
}

struct KScales {
    uvec4 entry;
    uint block;  // of its 8
};

KScales load_k_scales(Spot spot, uint plane) {
    return KScales(Words4(spot.matrix).at[(spot.tile + plane) / 16 + super_entry_of(spot)], spot.block % 8);
}

vec2 scale_and_minimum(KScales k) {
    const uint low = (k.block < 4 ? k.entry.y : k.entry.z) >> k.block % 4 * 8;
    return unpackHalf2x16(k.entry.x) * vec2(low & 63, (low >> 6 & 3) | (k.entry.w >> k.block * 4 & 15) << 2);
}
