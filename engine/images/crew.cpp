#include "engine/images/crew.h"

#include <algorithm>
#include <atomic>

#include "engine/base/host.h"

namespace vkserve::images {
namespace {

constexpr uint64_t kPixelsPerHelper = 400'000;  // several times the cost of starting a thread
constexpr uint64_t kMaxHelpers = 7;

constinit std::atomic<uint32_t> busy_helpers = 0;

}  // namespace

Crew::Helpers::Helpers(uint64_t pixels) {
    static const uint32_t limit = usable_cores() - 1;
    const auto wanted = static_cast<uint32_t>(std::min(pixels / kPixelsPerHelper, kMaxHelpers));
    uint32_t busy = busy_helpers;
    do {
        count = std::min(wanted, limit - busy);
    } while (!busy_helpers.compare_exchange_weak(busy, busy + count));
}

Crew::Helpers::~Helpers() { busy_helpers -= count; }

}  // namespace vkserve::images
