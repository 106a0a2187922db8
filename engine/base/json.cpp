#include "engine/base/json.h"

#include <nlohmann/json.hpp>

#include <map>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve {
namespace {

/// Pairs keys with values without the search that inserting each would cost.
Json make_object(const std::vector<std::string>& keys, Json::array_t& values) {
    Json::object_t object;
    object.reserve(keys.size());  // growing would copy the values, since the keys are const
    std::map<std::string_view, Json*> seen;
    for (size_t i = 0; i < keys.size(); ++i) {
        Json*& value = seen[keys[i]];
        if (value == nullptr) value = &object.emplace_back(keys[i], nullptr).second;
        *value = std::move(values[i]);
    }
    return object;
}

/// Builds a value from the parser's events, and fails at the first one that passes a limit.
class GuardedBuilder final : public Json::json_sax_t {
public:
    GuardedBuilder(std::string_view subject, const JsonLimits& limits) : subject_(subject), limits_(limits) {}

    Json take_result() { return std::move(open_.front().values.front()); }

    bool null() override { return add(nullptr); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(number_integer_t value) override { return add(value); }
    bool number_unsigned(number_unsigned_t value) override { return add(value); }
    bool number_float(number_float_t value, const string_t& /*spelling*/) override { return add(value); }
    bool string(string_t& value) override { return add(value); }
    bool binary(binary_t& /*value*/) override { return false; }  // JSON text has none

    bool start_array(size_t /*size*/) override { return open(); }
    bool end_array() override { return add(std::move(close().values)); }

    bool start_object(size_t /*size*/) override { return open(); }
    bool key(string_t& name) override {
        std::vector<std::string>& keys = open_.back().keys;
        if (keys.size() == limits_.keys) fail("{} has an object with more than {} keys", subject_, limits_.keys);
        keys.push_back(name);
        return true;
    }
    bool end_object() override {
        Container object = close();
        return add(make_object(object.keys, object.values));
    }

    bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
        std::string_view reason = error.what();
        reason.remove_prefix(reason.find(' ') + 1);  // the library's "[json.exception.parse_error.101] "
        fail("{} is not valid JSON: {}", subject_, printable(reason, 200));
    }

private:
    struct Container {
        std::vector<std::string> keys;  // none for an array
        Json::array_t values;
    };

    bool add(Json value) {
        open_.back().values.push_back(std::move(value));
        return true;
    }

    bool open() {
        if (open_.size() > limits_.depth) fail("{} is nested more than {} levels deep", subject_, limits_.depth);
        open_.emplace_back();
        return true;
    }

    Container close() {
        Container container = std::move(open_.back());
        open_.pop_back();
        return container;
    }

    std::string_view subject_;
    JsonLimits limits_;
    std::vector<Container> open_{1};  // the first receives the whole value
};

}  // namespace

Json parse_json(std::string_view text, std::string_view subject, const JsonLimits& limits) {
    // The library would take a zero byte for the end of the text.
    if (const size_t at = text.find('\0'); at != std::string_view::npos) {
        fail("{} is not valid JSON: it has a zero byte at offset {}", subject, at);
    }
    GuardedBuilder builder(subject, limits);
    Json::sax_parse(text, &builder);
    return builder.take_result();
}

std::string dump_json(const Json& value, int indent) {
    return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace vkserve
