// Storing two floats in a word. What is not finite becomes NaN, which a clamp would hide.

const uint NAN_BITS = 0x7fffu;  // as a half and as a bfloat; ORed into any other bits, it still is NaN

uint nan_bits(vec2 x) { return (finite(x.x) ? 0 : NAN_BITS) | (finite(x.y) ? 0 : NAN_BITS << 16); }

uint saturated_halves(vec2 x) { return packHalf2x16(clamp(x, -65504, 65504)) | nan_bits(x); }
