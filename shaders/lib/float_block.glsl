// Starts the decoder of a float format, which has declared the 16-byte GROUPS in a block.

void load_format_tables() {}

struct Block {
    uvec4 groups[GROUPS];
};

Block load_block(Spot spot) {
    Block block;
    [[unroll]] for (uint i = 0; i < GROUPS; i++) block.groups[i] = load_16_bytes(spot, i * PLANE(16));
    return block;
}
