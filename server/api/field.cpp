#include "server/api/field.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "engine/base/utf8.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

const Json* absent() {
    static const Json null;
    return &null;
}

}  // namespace

Field::Field(const Json& body) : value_(&body) {
    if (!body.is_object()) fail("the request body must be a JSON object");
}

Field Field::operator[](std::string_view key) const {
    if (!*this) return {absent(), path_to(key)};
    const auto found = object().find(key);
    return {found == value_->end() ? absent() : &*found, path_to(key)};
}

Field::operator bool() const { return !value_->is_null(); }

const std::string& Field::string() const {
    expect(value_->is_string(), "a string");
    return value_->get_ref<const std::string&>();
}

const Json& Field::object() const {
    expect(value_->is_object(), "an object");
    return *value_;
}

bool Field::boolean_or(bool otherwise) const {
    if (!*this) return otherwise;
    expect(value_->is_boolean(), "true or false");
    return value_->get<bool>();
}

double Field::number(double least, double most) const {
    expect(value_->is_number(), "a number");
    const auto value = value_->get<double>();
    if (value < least || value > most) reject(fmt::format("must be from {} to {}, not {}", least, most, value));
    return value;
}

int64_t Field::integer(int64_t least, int64_t most) const {
    expect(value_->is_number() && std::trunc(value_->get<double>()) == value_->get<double>(), "an integer");
    return static_cast<int64_t>(number(static_cast<double>(least), static_cast<double>(most)));
}

Field Field::item(size_t index) const {
    expect(value_->is_array(), "an array");
    return {index < value_->size() ? &(*value_)[index] : absent(), fmt::format("{}[{}]", path_, index)};
}

void Field::each_item(const std::function<void(const Field&)>& visit) const {
    expect(value_->is_array(), "an array");
    for (size_t index = 0; index < value_->size(); ++index) visit(item(index));
}

void Field::each_member(const std::function<void(const std::string& key, const Field&)>& visit) const {
    for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) visit(key, {&value, path_to(key)});
}

void Field::reject(std::string_view complaint) const {
    throw http::ProblemError({.message = fmt::format("'{}' {}", path_, complaint), .param = path_});
}

void Field::refuse_feature(std::string_view feature) const {
    throw http::ProblemError(
        {.message = fmt::format("'{}' asks for {}, which vkserve does not support", path_, feature),
         .code = "unsupported_parameter",
         .param = path_});
}

void Field::expect(bool holds, std::string_view kind) const {
    if (!holds) reject(*this ? fmt::format("must be {}", kind) : fmt::format("is missing: it must be {}", kind));
}

std::string Field::path_to(std::string_view key) const {
    return path_.empty() ? printable(key) : path_ + '.' + printable(key);
}

}  // namespace vkserve::api
