#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/token.h"
#include "engine/grammar/code_set.h"
#include "engine/grammar/limits.h"

namespace vkserve::grammar {

/// A language of bytes and control tokens. It does not change, and any number of threads may share it.
class Grammar;

/// A part of the language that one Builder is building. It may be used any number of times, and may be ambiguous.
struct Node {
    uint32_t index = 0;
};

struct TextAutomaton;

/// Puts a grammar together. Any method fails once the grammar passes a limit.
class Builder {
public:
    Builder();
    Builder(Builder&&) noexcept;
    Builder& operator=(Builder&&) noexcept;
    ~Builder();

    /// These bytes, from whatever tokens spell them. No control token is among those.
    Node literal(std::string_view bytes);

    /// Exactly this token, usually a control token.
    Node token(Token token);

    /// Any one token but this one and those that end generation.
    Node other_token(Token token);

    /// One character, in UTF-8.
    Node character(const std::vector<CodeRange>& ranges);

    /// Any bytes, UTF-8 or not and maybe none, in which no marker appears.
    Node text_without(const std::vector<std::string>& markers);

    /// The texts of `length` characters that the automaton takes. `spell` gives the node for one character of a set,
    /// which must match something, and never the empty text.
    Node text(const TextAutomaton& automaton, Count length, const std::function<Node(const CodeSet&)>& spell);

    Node sequence(const std::vector<Node>& parts);
    Node choice(const std::vector<Node>& alternatives);
    Node repeat(Node part, uint32_t least, std::optional<uint32_t> most = {});
    Node optional(Node part) { return repeat(part, 0, 1); }

    /// A rule that can be used before define() gives its body, for recursion. The name is for messages.
    Node declare(std::string_view name = {});
    void define(Node rule, Node body);

    /// Fails if nothing matches `root`, or if a rule can begin with itself.
    std::shared_ptr<const Grammar> build(Node root) &&;

    /// What `make` gave the first time for this key. It lets separate schemas share their costly parts.
    Node shared(const std::string& key, const std::function<Node()>& make);

    /// Pays for all the work that goes into this grammar.
    Budget& budget();

    /// In the units of kMaxGrammarSize.
    [[nodiscard]] size_t size() const;

    /// The node that will be made next. forget() drops it and all later ones.
    [[nodiscard]] Node mark() const;
    void forget(Node mark);

    /// Whether anything matches `node`, supposing that something matches each node from before `mark`.
    [[nodiscard]] bool can_match(Node node, Node mark) const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace vkserve::grammar
