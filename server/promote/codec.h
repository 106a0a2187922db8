#pragma once

// Structs to and from JSON. A struct takes part through a function `fields(Struct&, auto visit)`, which calls
// `visit(key, member)` for each member.
//
// Unknown keys are ignored. A missing one is an error unless its member is a std::optional, so that a damaged file
// never reads as a clean one. A member that is added to a stored struct must therefore be optional.

#include <nlohmann/json.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/files/json_file.h"

namespace vkserve::promote {

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::same_as<T, std::string>;
template <typename T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <typename T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <typename T>
concept Dictionary = std::same_as<T, std::map<std::string, typename T::mapped_type>>;

template <typename T>
Json encode(const T& value) {
    if constexpr (Scalar<T>) {
        return value;
    } else if constexpr (Optional<T>) {
        return value ? encode(*value) : Json();
    } else if constexpr (List<T>) {
        Json list = Json::array();
        for (const auto& item : value) list.push_back(encode(item));
        return list;
    } else {
        Json::object_t object;
        const auto add = [&object](std::string key, const auto& member) {
            object.emplace_back(std::move(key), encode(member));
        };
        if constexpr (Dictionary<T>) {
            for (const auto& [key, member] : value) add(key, member);
        } else {
            fields(const_cast<T&>(value), add);  // which only reads
        }
        return object;
    }
}

/// Fails with the `place` of what is wrong, such as ".requests[2].id".
template <typename T>
T decode(const Json& json, const std::string& place = "") {
    const auto expect = [&](bool holds, std::string_view kind) {
        if (!holds)
            fail("{} {}", printable(place, 200), json.is_null() ? "is missing" : fmt::format("must be {}", kind));
    };
    T value{};
    if constexpr (Scalar<T>) {
        if constexpr (std::same_as<T, std::string>) expect(json.is_string(), "a string");
        if constexpr (std::same_as<T, bool>) expect(json.is_boolean(), "true or false");
        if constexpr (std::same_as<T, uint64_t>) expect(json.is_number_unsigned(), "a count");
        if constexpr (std::same_as<T, double>) expect(json.is_number(), "a number");
        value = json.get<T>();
    } else if constexpr (Optional<T>) {
        if (!json.is_null()) value = decode<typename T::value_type>(json, place);
    } else if constexpr (List<T>) {
        expect(json.is_array(), "a list");
        for (const Json& item : json) {
            value.push_back(decode<typename T::value_type>(item, fmt::format("{}[{}]", place, value.size())));
        }
    } else if constexpr (Dictionary<T>) {
        expect(json.is_object(), "an object");
        for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
            value[key] = decode<typename T::mapped_type>(member, fmt::format("{}.{}", place, key));
        }
    } else {
        expect(json.is_object(), "an object");
        fields(value, [&]<typename Member>(const char* key, Member& member) {
            member = decode<Member>(json_member(json, key), fmt::format("{}.{}", place, key));
        });
    }
    return value;
}

}  // namespace vkserve::promote
