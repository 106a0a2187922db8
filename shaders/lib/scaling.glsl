// Scales that bring activations into the range of a 16-bit type. They are powers of two, so scaling is exact.

// The bits of the largest magnitude. As integers they order NaN above everything, so it is not lost.
uint magnitude_bits(vec4 x) {
    const uvec4 bits = floatBitsToUint(x) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

struct Scaling {
    float down;  // leaves every magnitude a little under 2^15
    float up;    // undoes that; not finite if the values were not
};

Scaling scaling_for(uint largest_bits) {
    const uint exponent = clamp((largest_bits + 0x20000u) >> 23, 15u, 255u);
    const uint up = largest_bits >= 0x7f800000u ? largest_bits : (exponent - 14) << 23;
    return Scaling(uintBitsToFloat((268 - exponent) << 23), uintBitsToFloat(up));
}

uvec4 pack_halves(vec4 a, vec4 b) {
    return uvec4(packHalf2x16(a.xy), packHalf2x16(a.zw), packHalf2x16(b.xy), packHalf2x16(b.zw));
}
