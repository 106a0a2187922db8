#pragma once

// Values as bytes, for another process or a later run of the same program.

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "engine/base/error.h"
#include "engine/gpu/ladder.h"
#include "engine/gpu/launch.h"

namespace vkserve::gpu::wire {

/// A struct that holds a string or a vector has an overload of this, which gives `visit` all its members.
template <typename T>
concept Compound = requires(T& value) { members(value, [](auto & ...) {}); };

template <typename T>
void put(std::string& bytes, const T& value) {
    if constexpr (Compound<T>) {
        members(const_cast<T&>(value), [&](const auto&... member) { (put(bytes, member), ...); });
    } else if constexpr (std::ranges::range<T>) {
        put(bytes, static_cast<uint32_t>(value.size()));
        for (const auto& element : value) put(bytes, element);
    } else {
        static_assert(std::is_trivially_copyable_v<T>);
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
}

inline std::string_view take_bytes(std::string_view& bytes, size_t count) {
    if (count > bytes.size()) fail("internal error: a record of a trial is cut short");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
}

template <typename T>
void take(std::string_view& bytes, T& value) {
    if constexpr (Compound<T>) {
        members(value, [&](auto&... member) { (take(bytes, member), ...); });
    } else if constexpr (std::ranges::range<T>) {
        uint32_t count = 0;
        take(bytes, count);
        if constexpr (std::is_convertible_v<T, std::string_view>) {
            value = take_bytes(bytes, count);
        } else {
            while (count-- > 0) take(bytes, value.emplace_back());
        }
    } else {
        take_bytes(bytes, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    }
}

template <typename T>
std::string encode(const T& value) {
    std::string bytes;
    put(bytes, value);
    return bytes;
}

/// A string_view in the result points into `bytes`.
template <typename T>
T decode(std::string_view bytes) {
    T value{};
    take(bytes, value);
    return value;
}

}  // namespace vkserve::gpu::wire

namespace vkserve::gpu {

// The bindings stop the build if a struct gains a member.

void members(Rejection& rejection, auto visit) {
    auto& [rung, reason] = rejection;
    visit(rung, reason);
}

void members(Ladder& ladder, auto visit) {
    auto& [one_row, tiled, subgroups, products, subnormals, attention, decoding, fast_delta, experts, rejected,
           deterministic] = ladder;
    visit(one_row, tiled, subgroups, products, subnormals, attention, decoding, fast_delta, experts, rejected,
          deterministic);
}

void members(PipelineKey& key, auto visit) {
    auto& [shader, format, constants, argument_bytes] = key;
    visit(shader, format, constants, argument_bytes);
}

}  // namespace vkserve::gpu
