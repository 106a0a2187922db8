#pragma once

// A YAML file that a person wrote, as a tree in which every node knows its line. JSON is YAML too.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/json.h"

namespace vkserve::promote {

/// The accessors fail, through refuse(), if the node is not of the kind that they expect.
struct YamlNode {
    enum class Kind : uint8_t { kScalar, kList, kMap };

    Kind kind = Kind::kScalar;
    std::shared_ptr<const std::string> file;
    size_t line = 0;        // from 1; in a map, that of its key
    std::string key;        // in a map its own, and in a list that of the list
    std::string spelling;   // of a scalar
    bool is_plain = false;  // not quoted, so it may be a number, a boolean or null
    std::vector<YamlNode> children;

    /// "FILE: line N"
    [[nodiscard]] std::string place() const { return fmt::format("{}: line {}", *file, line); }

    template <typename... Args>
    [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
        fail("{}: {}", place(), fmt::format(format, std::forward<Args>(args)...));
    }

    /// It must be a map with no other keys. `what` is such as "a request".
    void expect_keys(std::string_view what, std::initializer_list<std::string_view> keys) const;
    /// Null if there is no such key.
    [[nodiscard]] const YamlNode* find(std::string_view name) const;
    [[nodiscard]] const YamlNode& at(std::string_view name) const;
    /// The list under that key. Anything else there stands for a list of one, and no key for none.
    [[nodiscard]] std::span<const YamlNode> each(std::string_view name) const;

    /// A scalar as it is spelled, which must not be empty.
    [[nodiscard]] const std::string& text() const;
    [[nodiscard]] double number(double least, double most) const;
    [[nodiscard]] uint32_t count(uint32_t least, uint32_t most) const;
    [[nodiscard]] bool boolean() const;
    /// What a scalar means, by YAML 1.2: `no` is text.
    [[nodiscard]] Json scalar_value() const;
};

/// `text` is one document. Errors name `file` and the line.
YamlNode parse_yaml(std::string_view text, std::string file);

}  // namespace vkserve::promote
