// Reading the planes of a weight matrix; engine/quant/tiles.h describes them. The includer declares COLUMNS.
//
// A decoder in formats/ supplies
//   Block                      the bits of 32 weights of one row, as loaded
//   Block load_block(Spot)     which computes nothing from them, so that it can run long before they are needed
// and then, for a float format,
//   vec4 block_quad(Block, q)  weights 4q to 4q + 3
// or, for a quantized one, what lib/codes.glsl asks for.
//
// The includer's arguments have an Address `codebook`, and all its threads call load_format_tables() before decoding.

const uint TILE_ROWS = 8, STRIPE = 4;
const uint BLOCKS = CEIL_DIV(COLUMNS, 32 * STRIPE) * STRIPE;

// Where a block is.
struct Spot {
    Address matrix;
    uint tile;  // bytes into the matrix
    uint block;
    uint row;  // of the tile
};

// A word, of which one part is meant.
struct Word {
    uint bits;
    uint shift;
};

// Two halves. Real files are full of subnormal scales, which a device may flush to zero. The test at load keeps such a
// device from the fast kernels, but nothing lies below the baseline.
vec2 unpack_scales(uint word) {
#ifdef BASELINE
    const uvec2 bits = uvec2(word, word >> 16);
    const vec2 subnormal = vec2(bits & 0x3ffu) * uintBitsToFloat(0x33800000u | (bits & 0x8000u) << 16);  // by +-2^-24
    return mix(unpackHalf2x16(word), subnormal, equal(bits & 0x7c00u, uvec2(0)));
#else
    return unpackHalf2x16(word);
#endif
}

// At the bottom of the result, under other bits.
uint part_of(Word word) { return word.bits >> word.shift; }
float half_of(Word word) { return unpack_scales(part_of(word)).x; }

// The bytes in a plane with `bytes` for each row and block, or for each row and 8 blocks.
#define PLANE(bytes) ((bytes) * TILE_ROWS * BLOCKS)
#define SUPER_PLANE(bytes) ((bytes) * BLOCKS)

// Each of these takes the plane's offset in the tile, in bytes. A short entry comes with its neighbours in a word.

uint entry_of(Spot spot) { return (spot.block / STRIPE * TILE_ROWS + spot.row) * STRIPE + spot.block % STRIPE; }
uint word_at(Spot spot, uint plane, uint index) { return Words(spot.matrix).at[(spot.tile + plane) / 4 + index]; }
uvec4 load_16_bytes(Spot spot, uint plane) { return Words4(spot.matrix).at[(spot.tile + plane) / 16 + entry_of(spot)]; }
uvec2 load_8_bytes(Spot spot, uint plane) { return Words2(spot.matrix).at[(spot.tile + plane) / 8 + entry_of(spot)]; }
uint load_4_bytes(Spot spot, uint plane) { return word_at(spot, plane, entry_of(spot)); }
Word load_2_bytes(Spot spot, uint plane) { return Word(word_at(spot, plane, entry_of(spot) / 2), spot.block % 2 * 16); }
Word load_byte(Spot spot, uint plane) { return Word(word_at(spot, plane, entry_of(spot) / 4), spot.block % 4 * 8); }

uint super_entry_of(Spot spot) { return spot.block / 8 * TILE_ROWS + spot.row; }
uint load_super_4_bytes(Spot spot, uint plane) { return word_at(spot, plane, super_entry_of(spot)); }
Word load_super_nibble(Spot spot, uint plane) { return Word(load_super_4_bytes(spot, plane), spot.block % 8 * 4); }
Word load_super_scale(Spot spot, uint plane) {
    return Word(word_at(spot, plane, super_entry_of(spot) / 2), spot.row % 2 * 16);
}

// The parts of a quad's four codes. Those that take a `place` put their lowest bit there, within each byte.
uint moved(uint word, uint from, uint to) { return from < to ? word << to - from : word >> from - to; }
uint nibbles_of(uvec4 nibbles, uint quad) { return nibbles[quad / 2] >> quad % 2 * 4 & 0x0f0f0f0fu; }
uint bits_of(uint bits, uint quad, uint place) { return moved(bits, quad, place) & 0x01010101u << place; }
uint pairs_of(uvec2 pairs, uint quad, uint place) {
    return moved(pairs[quad / 4], quad % 4 * 2, place) & 0x03030303u << place;
}

uint byte_of(uint word, uint index) { return word >> index * 8 & 255; }

struct SixBits {
    uvec2 entry;
    uint block;  // of its 8
};

SixBits load_six_bits(Spot spot, uint plane) {
    return SixBits(Words2(spot.matrix).at[(spot.tile + plane) / 8 + super_entry_of(spot)], spot.block % 8);
}

uint part_of(SixBits six) { return (six.block < 4 ? six.entry.x : six.entry.y) >> six.block % 4 * 6; }
float half_of(SixBits six) { return unpack_scales(six.entry.x >> 24 | six.entry.y >> 24 << 8).x; }

struct KScales {
    uvec4 entry;
    uint block;  // of its 8
};

KScales load_k_scales(Spot spot, uint plane) {
    return KScales(Words4(spot.matrix).at[(spot.tile + plane) / 16 + super_entry_of(spot)], spot.block % 8);
}

vec2 scale_and_minimum(KScales k) {
    const uint low = (k.block < 4 ? k.entry.y : k.entry.z) >> k.block % 4 * 8;
    return unpack_scales(k.entry.x) * vec2(low & 63, (low >> 6 & 3) | (k.entry.w >> k.block * 4 & 15) << 2);
}
