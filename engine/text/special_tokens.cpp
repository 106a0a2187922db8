#include "engine/text/special_tokens.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve {

SpecialTokens::SpecialTokens(std::span<const Piece> pieces) {
    for (size_t id = 0; id < pieces.size(); ++id) {
        const Piece& piece = pieces[id];
        const bool special = piece.is_control() || piece.type == TokenType::kUserDefined;
        if (special && !piece.text.empty()) add(piece, static_cast<Token>(id));
    }
}

void SpecialTokens::add(const Piece& piece, Token token) {
    // A match must not cut a character in two.
    if (valid_utf8_prefix(piece.text) != piece.text.size()) {
        fail("the special token \"{}\" is not valid UTF-8", printable(piece.text));
    }
    first_bytes_.set(static_cast<unsigned char>(piece.text.front()));
    size_t node = 0;
    for (const char byte : piece.text) {
        const auto [child, is_new] = children_.try_emplace(edge(node, byte), nodes_.size());
        if (is_new) nodes_.emplace_back();
        node = child->second;
    }
    if (!nodes_[node].token) nodes_[node] = {token, piece.is_control()};
}

std::optional<SpecialTokens::Match> SpecialTokens::longest_at(std::string_view text, size_t begin,
                                                              size_t control_end) const {
    std::optional<Match> longest;
    size_t node = 0;
    for (size_t end = begin + 1; end <= text.size(); ++end) {
        const auto child = children_.find(edge(node, text[end - 1]));
        if (child == children_.end()) break;
        node = child->second;
        const auto& [token, control] = nodes_[node];
        if (token && (!control || end <= control_end)) longest = Match{*token, {begin, end}};
    }
    return longest;
}

std::vector<SpecialTokens::Match> SpecialTokens::find_all(std::string_view text,
                                                          std::span<const ByteRange> text_only) const {
    std::vector<Match> matches;
    auto barrier = text_only.begin();  // the first range with a byte at or after `at`
    for (size_t at = 0; at < text.size();) {
        std::optional<Match> match;
        if (first_bytes_[static_cast<unsigned char>(text[at])]) {
            while (barrier != text_only.end() && barrier->end <= std::max(at, barrier->begin)) ++barrier;
            match = longest_at(text, at, barrier == text_only.end() ? text.size() : barrier->begin);
        }
        if (match) matches.push_back(*match);
        at = match ? match->range.end : at + 1;
    }
    return matches;
}

}  // namespace vkserve
