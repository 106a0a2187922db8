#include "engine/grammar/schema/document.h"

#include <nlohmann/json.hpp>

#include <charconv>

#include "engine/base/utf8.h"
#include "engine/grammar/schema/shape.h"

namespace vkserve::grammar {
namespace {

std::string percent_decode(std::string_view text) {
    std::string decoded;
    for (size_t at = 0; at < text.size(); ++at) {
        auto byte = static_cast<uint8_t>(text[at]);
        const char* digits = text.data() + at + 1;
        uint8_t escaped = 0;
        if (byte == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2) {
            byte = escaped;
            at += 2;
        }
        decoded += static_cast<char>(byte);
    }
    return decoded;
}

const Json* child(const Json& parent, std::string_view step) {
    if (parent.is_array()) {
        size_t index = parent.size();
        const char* end = std::from_chars(step.data(), step.data() + step.size(), index).ptr;
        return end == step.data() + step.size() && index < parent.size() ? &parent[index] : nullptr;
    }
    std::string key;
    for (size_t at = 0; at < step.size(); ++at) {
        const bool is_escape = step[at] == '~' && at + 1 < step.size();
        key += is_escape ? (step[++at] == '1' ? '/' : '~') : step[at];
    }
    return member(parent, key);
}

/// Puts the steps from `parent` to `value` in front of `path`.
bool find_path(const Json& parent, const Json& value, std::string& path) {
    if (&parent == &value) return true;
    if (!parent.is_structured()) return false;
    size_t index = 0;
    for (auto entry = parent.begin(); entry != parent.end(); ++entry, ++index) {
        if (!find_path(*entry, value, path)) continue;
        path.insert(0, "/" + (parent.is_object() ? printable(entry.key(), 60) : std::to_string(index)));
        return true;
    }
    return false;
}

}  // namespace

const Json* resolve_reference(const Json& document, std::string_view reference, Budget& budget) {
    budget.spend(4 + reference.size() / 4 + document.size() / 16);
    if (const Json* id = member(document, "$id"); id != nullptr && id->is_string()) {
        const std::string_view own = id->get_ref<const std::string&>();
        const std::string_view base = own.substr(0, own.find('#'));
        if (reference.starts_with(base)) reference.remove_prefix(base.size());
    }
    if (reference.empty() || reference == "#") return &document;
    if (!reference.starts_with("#/")) return nullptr;

    const std::string pointer = percent_decode(reference.substr(1));
    const Json* target = &document;
    for (std::string_view rest = pointer; !rest.empty() && target != nullptr;) {
        budget.spend(target->is_object() ? target->size() / 16 : 0);
        const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
        target = child(*target, step);
        rest.remove_prefix(1 + step.size());
    }
    return target;
}

std::string place_of(const Json& document, const Json& value) {
    std::string path;
    return find_path(document, value, path) ? printable("#" + path, 300) : "";
}

}  // namespace vkserve::grammar
