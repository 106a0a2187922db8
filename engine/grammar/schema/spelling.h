#pragma once

#include <map>
#include <optional>

#include "engine/grammar/schema.h"
#include "engine/grammar/text_automaton.h"

namespace vkserve::grammar {

/// The nodes for the parts of a value, in one notation.
class Spelling {
public:
    Spelling(Builder& builder, const Notation& notation);

    /// Null stands for all texts.
    Node string(const TextAutomaton* texts, Count length);
    Node key(const TextAutomaton& texts, Count length);
    Node key(std::string_view name);
    Node value(const Json& value);

    Node member(Node key, Node value) { return builder_.sequence({key, colon_, value}); }

    /// An item or member with what goes before it.
    Node entry(Node content, bool is_first) { return builder_.sequence({is_first ? space_ : comma_, content}); }

    /// `count` entries, which follow `before` others.
    Node entries(Node content, Count count, size_t before);

    Node array(Node entries);
    Node object(Node entries);

    void order_names(std::vector<std::string_view>& names) const;

private:
    Node string(std::string_view text);
    Node quoted(Node content);
    Node plain_character(const CodeSet& set) { return builder_.character(set.ranges()); }
    Node json_character(const CodeSet& set);
    Node hex_digit(uint32_t values);
    Node escape_beyond_ascii();

    Builder& builder_;
    const Notation& notation_;
    Node space_;
    Node comma_;
    Node colon_;
    std::optional<TextAutomaton> raw_texts_;
    std::map<CodeSet, Node> json_characters_;
};

}  // namespace vkserve::grammar
