#include "server/chat/arguments/variants.h"

#include <algorithm>
#include <array>

namespace vkserve::chat {
namespace {

constexpr size_t kMaxVisits = 256;  // references may form cycles
constexpr size_t kMaxReferences = 16;

/// Null unless it is a pointer into the document.
const Json* referent(const Json& schema, const Json& document) {
    const auto reference = schema.find("$ref");
    if (reference == schema.end() || !reference->is_string()) return nullptr;
    const auto& text = reference->get_ref<const std::string&>();
    try {
        return text.starts_with('#') ? &document.at(Json::json_pointer(text.substr(1))) : nullptr;
    } catch (const Json::exception&) {
        return nullptr;
    }
}

class Splitter {
public:
    explicit Splitter(const Json& document) : document_(document) {}

    /// False if the schema does not tell its types.
    bool add(const Json& schema) {
        if (++visits_ > kMaxVisits || !schema.is_object()) return false;
        if (schema.contains("const")) return add_values(Json::array({schema["const"]}));
        if (schema.contains("enum")) return add_values(schema["enum"]);
        if (schema.contains("type")) return add_types(schema);
        if (const Json* target = referent(schema, document_)) return add(*target);
        for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
            const auto list = schema.find(keyword);
            if (list == schema.end() || !list->is_array() || (keyword == "allOf" && list->size() != 1)) continue;
            return std::ranges::all_of(*list, [this](const Json& item) { return add(item); });
        }
        return false;
    }

    std::vector<Variant> variants;

private:
    bool add_values(const Json& values) {
        if (!values.is_array()) return false;
        Json by_type = Json::object();
        for (const Json& value : values) by_type[value.type_name()].push_back(value);
        for (const auto& [type, list] : by_type.items()) variants.push_back({type, {{"enum", list}}});
        return true;
    }

    bool add_types(const Json& schema) {
        for (const Json& type : schema["type"]) {  // a string is a list of itself
            constexpr std::array kTypes{"string", "number", "integer", "boolean", "null", "array", "object"};
            if (++visits_ > kMaxVisits || std::count(kTypes.begin(), kTypes.end(), type) == 0) return false;
            variants.push_back({type.get<std::string>(), schema});
            variants.back().schema["type"] = type;
        }
        return true;
    }

    const Json& document_;
    size_t visits_ = 0;
};

}  // namespace

std::vector<Variant> variants_of(const Json& schema, const Json& document) {
    Splitter splitter(document);
    if (!splitter.add(schema)) return {};
    return std::move(splitter.variants);
}

const Json& follow_references(const Json& schema, const Json& document) {
    const Json* last = &schema;
    for (size_t i = 0; i < kMaxReferences; ++i) {
        if (const Json* next = referent(*last, document)) last = next;
    }
    return *last;
}

}  // namespace vkserve::chat
