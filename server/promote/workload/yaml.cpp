#include "server/promote/workload/yaml.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/base/utf8.h"

namespace vkserve::promote {
namespace {

template <typename T>
bool reads_as(std::string_view text, T& value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size();
}

std::string in_words(const YamlNode& node) {
    if (node.kind != YamlNode::Kind::kScalar) return node.kind == YamlNode::Kind::kList ? "a list" : "a map";
    return fmt::format("{}'{}'", node.is_plain ? "" : "the quoted text ", printable(node.spelling));
}

}  // namespace

void YamlNode::expect_keys(std::string_view what, std::initializer_list<std::string_view> keys) const {
    if (kind != Kind::kMap) refuse("{} must be a map, with the keys {}", what, fmt::join(keys, ", "));
    for (const YamlNode& child : children) {
        if (std::ranges::count(keys, child.key) > 0) continue;
        child.refuse("{} has no key '{}'; its keys are {}", what, printable(child.key), fmt::join(keys, ", "));
    }
}

const YamlNode* YamlNode::find(std::string_view name) const {
    const auto found = std::ranges::find(children, name, &YamlNode::key);
    return kind != Kind::kMap || found == children.end() ? nullptr : &*found;
}

const YamlNode& YamlNode::at(std::string_view name) const {
    const YamlNode* found = find(name);
    if (found == nullptr) refuse("'{}' is missing", name);
    return *found;
}

std::span<const YamlNode> YamlNode::each(std::string_view name) const {
    const YamlNode* found = find(name);
    if (found == nullptr) return {};
    if (found->kind == Kind::kList && found->children.empty()) found->refuse("'{}' is empty", name);
    return found->kind == Kind::kList ? std::span(found->children) : std::span(found, 1);
}

const std::string& YamlNode::text() const {
    if (kind != Kind::kScalar) refuse("'{}' takes text; put it in quotes if it has ': ' or a bracket", printable(key));
    if (spelling.empty()) refuse("'{}' is empty", printable(key));
    return spelling;
}

double YamlNode::number(double least, double most) const {
    const Json value = scalar_value();
    if (value.is_number() && value >= least && value <= most) return value.get<double>();
    refuse("'{}' takes a number from {} to {}, not {}", key, least, most, in_words(*this));
}

uint32_t YamlNode::count(uint32_t least, uint32_t most) const {
    const Json value = scalar_value();
    if (value.is_number_integer() && value >= least && value <= most) return value.get<uint32_t>();
    refuse("'{}' takes an integer from {} to {}, not {}", key, least, most, in_words(*this));
}

bool YamlNode::boolean() const {
    const Json value = scalar_value();
    if (!value.is_boolean()) refuse("'{}' takes true or false, not {}", key, in_words(*this));
    return value.get<bool>();
}

Json YamlNode::scalar_value() const {
    if (!is_plain) return spelling;
    const auto is_one_of = [this](std::initializer_list<std::string_view> words) {
        return std::ranges::count(words, spelling) > 0;
    };
    if (is_one_of({"", "~", "null", "Null", "NULL"})) return nullptr;
    if (is_one_of({"true", "True", "TRUE"})) return true;
    if (is_one_of({"false", "False", "FALSE"})) return false;
    const std::string_view digits = std::string_view(spelling).substr(spelling.starts_with('+') ? 1 : 0);
    if (uint64_t whole = 0; reads_as(digits, whole)) return whole;
    if (int64_t negative = 0; reads_as(digits, negative)) return negative;
    if (double real = 0; reads_as(digits, real) && std::isfinite(real)) return real;
    return spelling;
}

}  // namespace vkserve::promote
