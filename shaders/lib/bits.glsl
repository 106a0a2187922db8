// Floats by their bits, for where a compiler may assume that none is NaN or infinite.

const uint QUIET_NAN = 0x7fc00000u, MINUS_INFINITY = 0xff800000u;

// Above 0, and ordered as the floats are. The two zeros are equal, and NaN is above all.
uint order_of(uint bits) {
    const uint size = bits & 0x7fffffffu;
    if (size > 0x7f800000u) return 0xffffffffu;
    return bits == size ? 0x80000000u + size : 0x80000000u - size;
}

void store_or_nan(Address array, uint index, bool valid, float value) {
    OutWords(array).at[index] = valid ? floatBitsToUint(value) : QUIET_NAN;
}
