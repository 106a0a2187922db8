#pragma once

// Filters, tests, methods and global functions, which all have one signature.

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

/// A parameter, and its value if the call gave one.
struct Argument {
    std::string_view name;
    const Value* value = nullptr;

    /// These fail if the argument is missing.
    const Value& operator*() const;
    const Value* operator->() const { return &**this; }

    /// Given, and not None.
    [[nodiscard]] bool is_set() const { return value != nullptr && !value->is<None>(); }
    [[nodiscard]] bool is_true() const { return value != nullptr && value->is_true(); }
    [[nodiscard]] Value value_or(const Value& otherwise) const { return value != nullptr ? *value : otherwise; }
    [[nodiscard]] int64_t integer_or(int64_t otherwise) const { return is_set() ? value->integer() : otherwise; }
    [[nodiscard]] std::optional<Text> optional_text() const;
};

struct Arguments {
    std::vector<Value> positional;
    std::vector<std::pair<Text, Value>> named;

    [[nodiscard]] const Value* find(std::string_view name) const;
    [[nodiscard]] Items positional_items() const;

    /// Matches the arguments to these parameters, and fails if any is left over.
    template <typename... Names>
    std::array<Argument, sizeof...(Names)> bind(Names... names) const {
        std::array<Argument, sizeof...(Names)> parameters{Argument{names}...};
        fill(parameters);
        return parameters;
    }

private:
    void fill(std::span<Argument> parameters) const;
};

/// `self` is what is filtered or tested, or whose method this is.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);
using NamedBuiltin = std::pair<std::string_view, Builtin>;

template <typename T>
T find_named(std::span<const std::pair<std::string_view, T>> table, std::string_view name) {
    for (const auto& entry : table) {
        if (entry.first == name) return entry.second;
    }
    return nullptr;
}

// These give null for an unknown name.
Builtin find_filter(std::string_view name);
Builtin find_list_filter(std::string_view name);  // the part of find_filter that works on sequences
Builtin find_test(std::string_view name);
Builtin find_method(const Value& self, std::string_view name);
Builtin find_global(std::string_view name);

/// A value that calls `function` with `self`.
Value make_function(Builtin function, const Value& self = {});

/// Python's dict(...) and dict.update(...).
void update(Dict& dict, const Arguments& arguments);

/// Python's int() of a number.
int64_t truncate_to_integer(const Value& number);

}  // namespace vkserve::jinja
