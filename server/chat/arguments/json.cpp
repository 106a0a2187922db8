#include <fmt/format.h>

#include "engine/grammar/schema.h"
#include "server/chat/arguments/arguments.h"

namespace vkserve::chat {
namespace {

class JsonStyle final : public ArgumentStyle {
public:
    grammar::Node add_grammar(grammar::Builder& builder, const Markers& /*markers*/, const Json& parameters,
                              std::vector<std::string>& loosened) const override {
        return grammar::add_schema(builder, parameters, {.loosened = &loosened});
    }

    [[nodiscard]] std::unique_ptr<ArgumentReader> reader(const Json& /*parameters*/) const override {
        return std::make_unique<JsonCopier>();
    }
};

}  // namespace

std::shared_ptr<const ArgumentStyle> json_arguments() { return std::make_shared<JsonStyle>(); }

bool JsonCopier::read(Pending& input, std::string& json) {
    if (depth_ == 0) input.skip_space();
    while (!input.empty()) {
        const char c = input.view().front();
        const bool opens = c == '{' || c == '[';
        if (depth_ == 0 && !opens) {
            json += "{}";
            return true;
        }
        if (is_control_symbol(c) || (c == '<' && !in_string_)) return true;
        json += input.take(1);
        if (in_string_) {
            in_string_ = escaped_ || c != '"';
            escaped_ = !escaped_ && c == '\\';
        } else if (c == '"') {
            in_string_ = true;
        } else if (opens) {
            ++depth_;
        } else if ((c == '}' || c == ']') && --depth_ == 0) {
            return true;
        }
    }
    return false;
}

void append_escaped(std::string& json, std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\n\r\t";
    constexpr std::string_view kEscapes = "\"\\nrt";
    for (const char c : text) {
        if (const size_t at = kEscaped.find(c); at != std::string_view::npos) {
            json += {'\\', kEscapes[at]};
        } else if (static_cast<unsigned char>(c) < ' ') {
            json += fmt::format("\\u{:04x}", static_cast<int>(c));
        } else {
            json += c;
        }
    }
}

std::string_view json_word(std::string_view word) {
    if (word == "True") return "true";
    if (word == "False") return "false";
    return word == "None" ? "null" : word;
}

}  // namespace vkserve::chat
