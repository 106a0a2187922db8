const uint GROUPS = 4;
#include "lib/float_block.glsl"

vec4 block_quad(Block block, uint quad) {
    const uvec2 words = quad % 2 == 0 ? block.groups[quad / 2].xy : block.groups[quad / 2].zw;
    return uintBitsToFloat(words.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u);
}
