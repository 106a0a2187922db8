#include "server/chat/arguments/variants.h"

#include <algorithm>

namespace vkserve::chat {
namespace {

constexpr size_t kMaxVisits = 100;  // references may form cycles

/// Null unless the schema has a `$ref` that points into the document.
const Json* referent(const Json& schema, const Json& document) {
    const Json* reference = member(schema, "$ref", Json::value_t::string);
    if (reference == nullptr) return nullptr;
    const auto& text = reference->get_ref<const std::string&>();
    try {
        return text.starts_with('#') ? &document.at(Json::json_pointer(text.substr(1))) : nullptr;
    } catch (const Json::exception&) {
        return nullptr;
    }
}

/// Some clients write a keyword that is absent as null.
bool has_keyword(const Json& schema, const char* keyword) {
    return schema.contains(keyword) && !schema[keyword].is_null();
}

bool lists_values(const Json& schema) { return schema.contains("const") || has_keyword(schema, "enum"); }

std::vector<Variant> split_by_type(const Json& schema) {
    std::vector<Variant> variants;
    if (schema.value("nullable", Json()) == true) variants.push_back({"null", {{"type", "null"}}});
    if (lists_values(schema)) {
        Json by_type = Json::object();
        for (const Json& value : schema.contains("const") ? Json::array({schema["const"]}) : schema["enum"]) {
            by_type[value.type_name()].push_back(value);
        }
        for (const auto& [type, values] : by_type.items()) variants.push_back({type, {{"enum", values}}});
        return variants;
    }
    const Json& types = schema["type"];  // a string is a list of itself
    for (const char* type : {"string", "number", "integer", "boolean", "null", "array", "object"}) {
        if (std::find(types.begin(), types.end(), Json(type)) == types.end()) continue;
        variants.push_back({type, schema});
        variants.back().schema["type"] = type;
    }
    return variants;
}

}  // namespace

bool Variant::takes_word(const Json& value) const {
    const Json* values = member(schema, "enum", Json::value_t::array);
    return type == value.type_name() && (values == nullptr || std::ranges::count(*values, value) > 0);
}

std::vector<const Variant*> Variants::of(const Json& schema) {
    size_t visits = 0;
    std::vector<const Variant*> variants;
    if (!collect(schema, visits, variants)) variants.clear();
    return variants;
}

bool Variants::collect(const Json& schema, size_t& visits, std::vector<const Variant*>& variants) {
    if (++visits > kMaxVisits) return false;
    if (lists_values(schema) || has_keyword(schema, "type")) {
        const auto [entry, is_new] = split_.try_emplace(&schema);
        if (is_new) entry->second = split_by_type(schema);
        for (const Variant& variant : entry->second) variants.push_back(&variant);
        return !entry->second.empty();
    }
    if (const Json* target = referent(schema, *document_)) return collect(*target, visits, variants);
    for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
        const Json* list = member(schema, keyword, Json::value_t::array);
        if (list == nullptr || (keyword == "allOf" && list->size() != 1)) continue;
        return std::ranges::all_of(*list, [&](const Json& item) { return collect(item, visits, variants); });
    }
    return false;
}

const Json& root_schema(const Json& document) {
    const Json* root = &document;
    for (size_t visits = 0; visits < kMaxVisits; ++visits) {
        const Json* next = referent(*root, document);
        if (next == nullptr || !next->is_object()) break;
        root = next;
    }
    return *root;
}

const Json* member(const Json& schema, std::string_view name, Json::value_t type) {
    const auto found = schema.find(name);
    return found != schema.end() && found->type() == type ? &*found : nullptr;
}

}  // namespace vkserve::chat
