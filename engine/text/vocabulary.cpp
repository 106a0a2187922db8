#include "engine/text/vocabulary.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve {

void add_merge(Vocabulary& vocabulary, std::string_view merge) {
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
        fail("{}: the merge \"{}\" is not two tokens with a space between", vocabulary.source, printable(merge));
    }
    vocabulary.merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
}

std::optional<Token> find_spelling(const Vocabulary& vocabulary, std::string_view text) {
    const auto found = std::ranges::find(vocabulary.pieces, text, &Piece::text);
    if (found == vocabulary.pieces.end()) return std::nullopt;
    return static_cast<Token>(found - vocabulary.pieces.begin());
}

}  // namespace vkserve
