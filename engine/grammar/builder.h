#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/token.h"

namespace vkserve::grammar {

/// A language of bytes and control tokens. It does not change, and any number of threads may share it.
class Grammar;

/// A part of the language that one Builder is building. It may be used any number of times, and may be ambiguous.
struct Node {
    uint32_t index = 0;
};

struct CodeRange {
    char32_t first;
    char32_t last;
};

/// Puts a grammar together. Any method fails once the grammar passes a limit.
class Builder {
public:
    /// These bytes, from whatever tokens spell them. No control token is among those.
    Node literal(std::string_view bytes);

    /// Exactly this token, usually a control token.
    Node token(Token token);

    /// One character, in UTF-8.
    Node character(const std::vector<CodeRange>& ranges);

    /// Any bytes, UTF-8 or not and maybe none, in which no marker appears.
    Node text_without(const std::vector<std::string>& markers);

    Node sequence(const std::vector<Node>& parts);
    Node choice(const std::vector<Node>& alternatives);
    Node repeat(Node part, uint32_t least, std::optional<uint32_t> most = {});
    Node optional(Node part) { return repeat(part, 0, 1); }

    /// A rule that can be used before define() gives its body, for recursion.
    Node declare();
    void define(Node rule, Node body);

    /// Fails if nothing matches `root`.
    std::shared_ptr<const Grammar> build(Node root) &&;
};

}  // namespace vkserve::grammar
