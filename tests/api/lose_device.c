// A library for LD_PRELOAD. Once the file that LOSE_DEVICE_IF names exists, the Vulkan device seems to be lost.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { kErrorDeviceLost = -4 };

typedef int WaitForFences(void*, uint32_t, const void*, uint32_t, uint64_t);

int vkWaitForFences(void* device, uint32_t count, const void* fences, uint32_t all, uint64_t timeout) {
    WaitForFences* real = (WaitForFences*)dlsym(RTLD_NEXT, "vkWaitForFences");
    const int result = real(device, count, fences, all, timeout);
    return access(getenv("LOSE_DEVICE_IF"), F_OK) == 0 ? kErrorDeviceLost : result;
}
