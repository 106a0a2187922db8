const uint GROUPS = 8;
#include "lib/float_block.glsl"

vec4 block_quad(Block block, uint quad) { return uintBitsToFloat(block.groups[quad]); }
