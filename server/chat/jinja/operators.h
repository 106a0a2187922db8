#pragma once

#include <cstdint>
#include <string_view>

#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

using BinaryOperator = Value (*)(const Value& left, const Value& right);

/// By its spelling, such as "//" or "not in"; null if there is none. `and` and `or` belong to the interpreter.
BinaryOperator find_operator(std::string_view symbol);

bool equals(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);
Value add(const Value& left, const Value& right);
Value negate(const Value& value);

/// value.name, where a method hides a key of the same name.
Value get_attribute(const Value& value, std::string_view name);

/// value[key], where a key hides a method of the same name.
Value get_item(const Value& value, const Value& key);

/// value[start:stop:step], where None stands for a part left out.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace vkserve::jinja
