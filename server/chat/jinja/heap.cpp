#include "server/chat/jinja/heap.h"

#include "engine/base/error.h"
#include "server/chat/jinja/template.h"

namespace vkserve::jinja {

void* Heap::do_allocate(size_t bytes, size_t alignment) {
    if (bytes > kMaxHeapBytes - bytes_) {
        throw Exhausted(fmt::format("rendering needs more than {} MiB of memory", kMaxHeapBytes >> 20));
    }
    bytes_ += bytes;
    return memory_.allocate(bytes, alignment);
}

void Heap::fail_on_steps() { throw Exhausted(fmt::format("rendering takes more than {} steps", kMaxSteps)); }

void Heap::fail_on_depth() { fail("calls or values are nested more than {} deep, or contain themselves", kMaxDepth); }

}  // namespace vkserve::jinja
