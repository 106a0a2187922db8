#include "engine/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "engine/base/host.h"

namespace vkserve {

void parallel_for(size_t count, const std::function<void(size_t)>& task, size_t threads) {
    static const size_t cores = usable_cores();
    std::atomic<size_t> next = 0;
    const auto work = [&] {
        for (size_t index = next++; index < count; index = next++) task(index);
    };
    std::vector<std::future<void>> others;
    for (size_t thread = 1; thread < std::min(count, threads > 0 ? threads : cores); ++thread) {
        others.push_back(std::async(std::launch::async, work));
    }
    work();
    for (auto& other : others) other.get();
}

}  // namespace vkserve
