#pragma once

// Adding to JSON objects that are already text, as dump_json() writes them on one line.

#include <string>
#include <string_view>

namespace vkserve::api {

/// The members of both, in one object.
std::string joined_objects(std::string first, std::string_view second);

/// `object` with one more member. `key` needs no escapes, and `value` is JSON text.
std::string with_member(std::string object, std::string_view key, std::string_view value);

}  // namespace vkserve::api
