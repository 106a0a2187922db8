// What the matmul kernels share: their arguments, the way to a block of weights, and the epilogue.
// A row of the weights gives one *output*; a row of the activations is one *token*.
// The includer declares COLUMNS and GATED.

layout(push_constant) uniform Args {
    Address weights;
    Address up_weights;  // if GATED; `weights` is then the gate
    Address source;      // the activations, in the form that the kernel takes
    Address factors;     // their norm's weights [COLUMNS], or their scales [tokens]
    Address bias;        // [outputs], or absent
    Address result;      // [tokens][result_stride]
    uint tile_bytes;
    uint outputs;
    uint tokens;
    uint result_stride;
    uint residual;  // not 0: add to the result
    float epsilon;
} args;

#include "lib/tiles.glsl"
#include "format.glsl"

// A spot past the edge of the matrix is moved back inside. Past the last column it then meets activations of zero,
// and past the last output its product is dropped.
Block load_weights(bool up, uint output_index, uint block) {
    const uint tile = min(output_index / TILE_ROWS, (args.outputs - 1) / TILE_ROWS);
    const Address matrix = GATED && up ? args.up_weights : args.weights;
    return load_block(Spot(matrix, tile * args.tile_bytes, min(block, BLOCKS - 1), output_index % TILE_ROWS));
}

// `up` counts only if GATED.
void store_product(uint token, uint output_index, float product, float up) {
    if (token >= args.tokens || output_index >= args.outputs) return;
    const uint index = token * args.result_stride + output_index;
    if (GATED) {
        product = silu(product) * up;
    } else {
        if (args.bias != Address(0)) product += Floats(args.bias).at[output_index];
        if (args.residual != 0) product += OutFloats(args.result).at[index];
    }
    OutFloats(args.result).at[index] = product;
}
