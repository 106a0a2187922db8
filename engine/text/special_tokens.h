#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/base/token.h"
#include "engine/text/byte_range.h"
#include "engine/text/vocabulary.h"

namespace vkserve {

/// Finds the control and user-defined tokens that a text spells, with a trie of their bytes.
class SpecialTokens {
public:
    struct Match {
        Token token;
        ByteRange range;
    };

    explicit SpecialTokens(std::span<const Piece> pieces);

    /// The leftmost match, the longest of those, and so on after it. No control token touches `text_only`, whose
    /// ranges are in order.
    [[nodiscard]] std::vector<Match> find_all(std::string_view text, std::span<const ByteRange> text_only) const;

private:
    struct Node {
        std::optional<Token> token;  // the one that ends here
        bool control = false;
    };

    static uint64_t edge(size_t node, char byte) { return (uint64_t{node} << 8) | static_cast<unsigned char>(byte); }
    void add(const Piece& piece, Token token);
    [[nodiscard]] std::optional<Match> longest_at(std::string_view text, size_t begin, size_t control_end) const;

    std::vector<Node> nodes_{1};  // the first is the root
    std::unordered_map<uint64_t, size_t> children_;
    std::bitset<256> first_bytes_;
};

}  // namespace vkserve
