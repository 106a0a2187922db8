#include "vk/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string>

#include "vk/error.h"

namespace vkserve::vk {
namespace {

#ifdef __ANDROID__
constexpr const char* kLoaderLibrary = "libvulkan.so";
#else
constexpr const char* kLoaderLibrary = "libvulkan.so.1";
#endif

/// Looks where the dynamic linker would, so that a preloaded library can stand in for the loader's functions.
void* find_function(void* loader, const char* name) {
    void* function = dlsym(RTLD_DEFAULT, name);
    if (function == nullptr) function = dlsym(loader, name);
    if (function == nullptr) throw NoLoader(fmt::format("{} lacks {}", kLoaderLibrary, name));
    return function;
}

bool find_functions() {
    void* loader = dlopen(kLoaderLibrary, RTLD_NOW | RTLD_GLOBAL);
    if (loader == nullptr) throw NoLoader(dlerror());
#define VKSERVE_FIND(name) name = reinterpret_cast<PFN_##name>(find_function(loader, #name));
    VKSERVE_VULKAN_FUNCTIONS(VKSERVE_FIND)
#undef VKSERVE_FIND
    return true;
}

}  // namespace

void open_loader() { [[maybe_unused]] static const bool is_open = find_functions(); }

}  // namespace vkserve::vk
