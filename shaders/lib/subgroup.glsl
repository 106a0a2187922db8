// For kernels that run on full subgroups of a known size.
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require

layout(constant_id = 1) const uint LANES = 32;
const uint SUBGROUPS = THREADS / LANES;

// Each of these combines the lanes whose numbers differ only in the bits from `low` up to, but without, `high`.
// Both are powers of two.

float lanes_sum(float value, uint low, uint high) {
    [[unroll]] for (uint bit = low; bit < high; bit *= 2) value += subgroupShuffleXor(value, bit);
    return value;
}

float lanes_max(float value, uint low, uint high) {
    [[unroll]] for (uint bit = low; bit < high; bit *= 2) value = max(value, subgroupShuffleXor(value, bit));
    return value;
}

uint lanes_max(uint value, uint low, uint high) {
    [[unroll]] for (uint bit = low; bit < high; bit *= 2) value = max(value, subgroupShuffleXor(value, bit));
    return value;
}
