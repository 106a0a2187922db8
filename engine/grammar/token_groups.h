#pragma once

#include <cstdint>
#include <vector>

#include "engine/grammar/byte_set.h"
#include "engine/text/tokenizer.h"

namespace vkserve::grammar {

/// One bit for each token, laid out as a TokenMask is.
using TokenBits = std::vector<uint32_t>;

inline void set_bit(TokenBits& bits, Token token) { bits[token / 32] |= 1U << (token % 32); }
inline bool has_bit(const TokenBits& bits, Token token) { return (bits[token / 32] >> (token % 32) & 1) != 0; }

/// A class of characters, as the sets of bytes that spell them: [form][byte].
using CharacterForms = std::vector<std::vector<ByteSet>>;

/// Tokens whose characters come from known classes. Where a grammar takes any n characters of those classes, it takes
/// all of the group's tokens up to that length, and none of them need be looked at.
struct TokenGroup {
    /// The nodes of a trie come in depth-first order.
    struct TrieNode {
        uint32_t end;    // the first node that is not below this one
        Token token;     // that ends here, or -1
        uint16_t depth;  // bytes before this one
        uint8_t byte;
        uint8_t longest;  // characters in the longest token here or below
    };

    CharacterForms first;  // none for the group of all remaining tokens
    CharacterForms later;
    std::vector<TokenBits> up_to;  // [n - 1]: the tokens of at most n characters
    std::vector<TrieNode> trie;
};

struct TokenGroups {
    explicit TokenGroups(const Tokenizer& tokenizer);

    std::vector<TokenGroup> groups;  // each token of `spelled` is in one
    TokenBits spelled;               // tokens that stand for their bytes
    TokenBits nameable;              // those, and the control tokens that do not end generation
    uint32_t reach = 1;              // bytes in the longest token
};

}  // namespace vkserve::grammar
