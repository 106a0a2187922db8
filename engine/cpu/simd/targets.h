#pragma once

// Comes before any Highway header. Every instruction set lengthens the build, and the kernels keep vectors in arrays,
// which the sets of unknown width do not allow.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
