#include "engine/text/run_encoder.h"

namespace vkserve {

void index_pieces(const Vocabulary& vocabulary, TokenType type, PieceIndex& index) {
    index.reserve(vocabulary.pieces.size());
    for (size_t id = 0; id < vocabulary.pieces.size(); ++id) {
        const Piece& piece = vocabulary.pieces[id];
        if (piece.type == type) index.emplace(piece.text, static_cast<Token>(id));
    }
}

std::vector<MergeRule> listed_merges(const Vocabulary& vocabulary, const PieceIndex& index) {
    std::vector<MergeRule> rules;
    for (const auto& [left_text, right_text] : vocabulary.merges) {
        const auto left = index.find(left_text);
        const auto right = index.find(right_text);
        const auto merged = index.find(left_text + right_text);
        if (left == index.end() || right == index.end() || merged == index.end()) continue;
        rules.push_back({left->second, right->second, merged->second, static_cast<uint32_t>(rules.size())});
    }
    return rules;
}

}  // namespace vkserve
