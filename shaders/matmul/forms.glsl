// The forms in which matmul/tiled takes a block of activations, as 16-byte vectors.
//
//   FLOATS  for float weights: 8 vectors
//   WIDE    16-bit integers as in matmul/dots.glsl: the high bytes of each half, the low bytes of each, and the notes
//           (scale, sum of the block, of its first half, of its second)
//   PAIRED  for weights that are ONLY_NIBBLES: the high bytes of each half, low bytes that two values share, and the
//           notes (scale, sum of the block, and as integers that sum and the sum of the low bytes)
//
// A byte of nibbles is v + 16 w. Its product with a low byte c, plus 256 (v g + w h), multiplies v by 256 g + c and w
// by 256 h + 16 c. The low nibble of c serves w and the high one v, so each value has 12 bits, for three products in
// place of four. Eight bits alone would have 200 times the squared error.
//
// Blocks lie as [tile of tokens][step][token of the tile][vector][block of the step], with zeros past the last column.
// The includer declares FORM.

const uint FLOATS = 0, WIDE = 1, PAIRED = 2;
const uint BLOCK_VECTORS = FORM == FLOATS ? 8 : FORM == WIDE ? 5 : 4;
