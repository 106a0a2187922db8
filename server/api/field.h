#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "engine/base/json.h"

namespace vkserve::api {

/// A place in a request's JSON, which must outlive it. Null counts as absent. Reading a value that is absent, of
/// another type or out of range ends the request with a 400 that names the place.
class Field {
public:
    explicit Field(const Json& body);

    /// A member of this object. An absent object's members are absent.
    Field operator[](std::string_view key) const;

    explicit operator bool() const;
    [[nodiscard]] const std::string& path() const { return path_; }

    /// Null if absent.
    [[nodiscard]] const Json& json() const { return *value_; }

    [[nodiscard]] const std::string& string() const;
    [[nodiscard]] const Json& object() const;
    [[nodiscard]] bool boolean_or(bool otherwise) const;
    [[nodiscard]] double number(double least, double most) const;

    /// Also takes a whole number that is spelled with a fraction, such as 5.0.
    [[nodiscard]] int64_t integer(int64_t least, int64_t most) const;

    /// An item of this array, or an absent one past its end.
    [[nodiscard]] Field item(size_t index) const;
    void each_item(const std::function<void(const Field&)>& visit) const;
    void each_member(const std::function<void(const std::string& key, const Field&)>& visit) const;

    /// `complaint` follows the field's name: "must not be empty".
    [[noreturn]] void reject(std::string_view complaint) const;
    [[noreturn]] void refuse_feature(std::string_view feature) const;

private:
    Field(const Json* value, std::string path) : value_(value), path_(std::move(path)) {}

    void expect(bool holds, std::string_view kind) const;
    [[nodiscard]] std::string path_to(std::string_view key) const;

    const Json* value_;
    std::string path_;  // such as "messages[2].role"
};

}  // namespace vkserve::api
