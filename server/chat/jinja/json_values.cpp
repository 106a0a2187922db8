#include "server/chat/jinja/json_values.h"

#include <nlohmann/json.hpp>

#include <limits>

namespace vkserve::jinja {

Value from_json(const Json& json, Origin origin) {
    const Descent descent;
    if (json.is_string()) return Text::copy_of(json.get_ref<const std::string&>(), origin);
    if (json.is_object()) {
        auto* dict = make<Dict>();
        for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
            dict->set(Text::copy_of(key, origin), from_json(value, origin));
        }
        return dict;
    }
    if (json.is_array()) {
        Items items;
        for (const Json& item : json) items.push_back(from_json(item, origin));
        return make_list(items);
    }
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_float()) return json.get<double>();
    if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
        return HugeInteger{json.get<uint64_t>()};
    }
    if (json.is_number()) return json.get<int64_t>();
    return None{};
}

Value from_json_text(const Text& text) {
    spend(text.size());
    return from_json(parse_json(text.view(), "the text"), text.origin());
}

}  // namespace vkserve::jinja
