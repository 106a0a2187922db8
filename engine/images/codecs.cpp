#include "engine/images/codecs.h"

#include <sys/mman.h>

#include "engine/base/integers.h"

namespace vkserve::images {

void reserve_pixels(Bitmap& bitmap, size_t bytes) {
    constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
    bitmap.rgb.reserve(bytes);
    const auto address = reinterpret_cast<uintptr_t>(bitmap.rgb.data());
    const uintptr_t begin = round_up(address, kHugePage);
    const uintptr_t end = (address + bytes) / kHugePage * kHugePage;
    // A smaller buffer may be part of a heap, which would keep the advice. Failing only costs time.
    if (bytes > 2 * kHugePage) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

}  // namespace vkserve::images
