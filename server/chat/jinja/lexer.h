#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vkserve::jinja {

struct Lexeme {
    enum class Kind : uint8_t {
        kData,    // text outside tags, with white space control applied
        kSymbol,  // an operator, or one of {{ }} {% %}
        kName,
        kString,   // without quotes or escapes
        kInteger,  // without underscores, like kFloat
        kFloat,
        kEnd,
    };

    Kind kind;
    std::string text;
    uint32_t line;
};

/// The last lexeme is kEnd. Comments leave none, and a raw block is data.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_at(uint32_t line, std::string_view message);

}  // namespace vkserve::jinja
