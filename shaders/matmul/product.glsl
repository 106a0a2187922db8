// What the matmul kernels share: their arguments, the way to a block of weights, and the epilogue.
// A row of the weights gives one *output*; a row of the activations is one *token*.
// The includer declares COLUMNS and GATE.
#include "lib/activations.glsl"

const uint NO_GATE = 0, SILU_GATE = 1, GELU_GATE = 2;
const bool GATED = GATE != NO_GATE;

layout(push_constant) uniform Args {
    Address weights;
    Address up_weights;  // if GATED; `weights` is then the gate
    Address source;      // the activations, in the form that the kernel takes
    Address factors;     // their norm's weights [COLUMNS], or their scales [tokens]
    Address bias;        // [outputs], or absent
    Address result;      // [tokens][result_stride]
    Address codebook;
    uint tile_bytes;
    uint outputs;
    uint tokens;
    uint result_stride;
    uint residual;  // not 0: add to the result
    float epsilon;
    float weight_bound, up_bound;  // powers of two that no weight's magnitude exceeds
    float weight_scale, up_scale;  // of the products
    uint padded_tokens;            // of narrowed activations
    uint zero;                     // 0, which no compiler can know
    GRID_SLICE;
} args;

#include "lib/tiles.glsl"
#include "format.glsl"

// A spot past the edge of the matrix is moved back inside. Past the last column it then meets activations of zero,
// and past the last output its product is dropped.
Block load_weights(bool up, uint output_index, uint block) {
    const uint tile = min(output_index / TILE_ROWS, (args.outputs - 1) / TILE_ROWS);
    const Address matrix = GATED && up ? args.up_weights : args.weights;
    const uint inside = min(block / STRIPE, BLOCKS / STRIPE - 1) * STRIPE + block % STRIPE;
    return load_block(Spot(matrix, tile * args.tile_bytes, inside, output_index % TILE_ROWS));
}

bool in_result(uint token, uint output_index) { return token < args.tokens && output_index < args.outputs; }

// The bias and the residual. Load these before any store, which a compiler must assume might change them.
vec2 load_addends(uint token, uint output_index) {
    vec2 addends = vec2(0);
    if (GATED || !in_result(token, output_index)) return addends;
    if (args.bias != Address(0)) addends.x = Floats(args.bias).at[output_index];
    if (args.residual != 0) addends.y = OutFloats(args.result).at[token * args.result_stride + output_index];
    return addends;
}

// `up` counts only if GATED. Every pipeline rounds this alike.
float epilogue(float product, float up, vec2 addends) {
    precise const float scaled = product * args.weight_scale;
    precise const float opened = GATE == GELU_GATE ? gelu(scaled) : silu(scaled);
    precise const float result = GATED ? opened * (up * args.up_scale) : scaled + addends.x + addends.y;
    return result;
}

void store_result(uint token, uint output_index, float value) {
    if (in_result(token, output_index)) OutFloats(args.result).at[token * args.result_stride + output_index] = value;
}
