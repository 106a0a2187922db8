// What every shader starts with. Buffers are passed by address, and every view of one states its alignment.
//
// A load whose address is the same in every thread must be valid even in a branch that is not taken, since lavapipe
// runs it regardless. Clamp its index, or choose the branch by a specialization constant.
//
// An Address must be the same in every thread, except in kernels on cooperative matrices: lavapipe with 16 lanes, where
// it has none, crashes on compiling any other. Choose between loads, and not between addresses.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x_id = 0) in;
#define THREADS gl_WorkGroupSize.x

// A grid may run as several dispatches, each a slice of it, and the built-in variables know only the slice. So every
// shader ends its push constants, `args`, with GRID_SLICE, which leaves it 112 bytes, and finds its place by the names
// below. Slices run in any order and maybe far apart in time: no workgroup may wait for another.
#define GRID_SLICE layout(offset = 112) uvec3 first_workgroup; uint workgroups_x
#define WORKGROUP (args.first_workgroup + gl_WorkGroupID)
#define WORKGROUPS_X args.workgroups_x                                 // of the whole grid
#define GLOBAL_THREAD (WORKGROUP.x * THREADS + gl_LocalInvocationID.x)  // along x

#define Address uvec2
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Words2 { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Words4 { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Floats4 { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer OutWords { uint at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer OutWords4 { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer OutFloats { float at[]; };

// A view from here with a constant index costs no arithmetic, where a computed index costs a 64-bit sum each time.
Address advanced(Address address, uint bytes) {
    uint carry;
    const uint low = uaddCarry(address.x, bytes, carry);
    return Address(low, address.y + carry);
}

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// Stands for minus infinity, whose differences would be NaN.
const float LOWEST = -3.0e38;

// By the bits, since compilers may assume that no float is NaN.
bool finite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }

// Not finite if the sum of squares overflowed: a factor of zero would hide that.
float inverse_rms(float squares, uint count, float epsilon) {
    return finite(squares) ? inversesqrt(squares / count + epsilon) : squares;
}

float silu(float x) { return x / (1 + exp(min(-x, 80))); }
