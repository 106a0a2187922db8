#pragma once

// Comes before any Highway header. Every instruction set lengthens the build, and the kernels keep vectors in arrays,
// which the sets of unknown width do not allow. A file of integer products defines VKSERVE_WITH_VNNI first.
#ifdef VKSERVE_WITH_VNNI
#define HWY_WANT_AVX3_DL  // older releases of Highway leave it out unless asked
#define VKSERVE_WIDEST_TARGETS (HWY_AVX3_DL | HWY_AVX3)
#else
#define VKSERVE_WIDEST_TARGETS HWY_AVX3
#endif

#define HWY_DISABLED_TARGETS \
    (~(VKSERVE_WIDEST_TARGETS | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
