#pragma once

#include <cstddef>
#include <memory_resource>
#include <new>
#include <utility>

#include "server/chat/jinja/limits.h"

namespace vkserve::jinja {

/// The memory and the budget of one rendering. While it lives it is its thread's current heap, and owns every string,
/// list and object made there. All go at once with it, so values are plain pointers, and neither a cycle nor a deeply
/// nested value is any trouble to free.
class Heap final : public std::pmr::memory_resource {
public:
    Heap() : outer_(std::exchange(current_, this)) {}
    Heap(const Heap&) = delete;
    Heap& operator=(const Heap&) = delete;
    ~Heap() override { current_ = outer_; }

    static Heap& current() { return *current_; }

    void spend(size_t steps) {
        steps_ += steps;
        if (steps_ > kMaxSteps) fail_on_steps();
    }

private:
    friend class Descent;

    void* do_allocate(size_t bytes, size_t alignment) override;
    void do_deallocate(void* /*pointer*/, size_t /*bytes*/, size_t /*alignment*/) override {}
    [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
    [[noreturn]] static void fail_on_steps();
    [[noreturn]] static void fail_on_depth();

    static inline thread_local Heap* current_ = nullptr;  // NOLINT(readability-identifier-naming): it is private

    Heap* outer_;
    std::pmr::monotonic_buffer_resource memory_;
    size_t bytes_ = 0;
    size_t steps_ = 0;
    size_t depth_ = 0;
};

/// Every function that recurses holds one of these, which costs a step and keeps the stack within kMaxDepth.
class Descent {
public:
    Descent() : heap_(Heap::current()) {
        heap_.spend(1);
        if (heap_.depth_ == kMaxDepth) Heap::fail_on_depth();
        ++heap_.depth_;
    }
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --heap_.depth_; }

private:
    Heap& heap_;
};

inline void spend(size_t steps) { Heap::current().spend(steps); }
inline void spend_on_bytes(size_t bytes) { spend(1 + bytes / kBytesPerStep); }

/// Makes an object on the current heap. Its destructor never runs, so it may own no memory but the heap's.
template <typename T, typename... Args>
T* make(Args&&... args) {
    return new (Heap::current().allocate(sizeof(T), alignof(T))) T{std::forward<Args>(args)...};
}

}  // namespace vkserve::jinja
