// Byte-level BPE, as GPT-2 introduced it: patterns cut the text into words, and each word's bytes are merged.

#include <array>
#include <optional>

#include "engine/base/utf8.h"
#include "engine/text/run_encoder.h"
#include "engine/text/unicode.h"
#include "engine/text/word_pattern.h"

namespace vkserve {
namespace {

constexpr char32_t kAlphabetEnd = 0x144;

/// Pieces spell a visible Latin-1 byte as itself, and the other bytes, in their order, as U+0100 and on.
/// This gives the byte for each such letter, and -1 for other characters.
constexpr std::array<int, kAlphabetEnd> kByteOfLetter = [] {
    std::array<int, kAlphabetEnd> bytes{};
    bytes.fill(-1);
    size_t next_substitute = 0x100;
    for (int byte = 0; byte < 256; ++byte) {
        const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        bytes[visible ? static_cast<size_t>(byte) : next_substitute++] = byte;
    }
    return bytes;
}();

/// Nothing if the spelling has a character outside the alphabet.
std::optional<std::string> spelled_bytes(std::string_view spelling) {
    std::string bytes;
    while (!spelling.empty()) {
        const auto [code, size] = first_character(spelling);
        if (code >= kAlphabetEnd || kByteOfLetter[code] < 0) return std::nullopt;
        bytes += static_cast<char>(kByteOfLetter[code]);
        spelling.remove_prefix(size);
    }
    return bytes;
}

class ByteLevelBpe final : public RunEncoder {
public:
    ByteLevelBpe(const Vocabulary& vocabulary, const PieceIndex& index)
        : nfc_(vocabulary.pre_tokenizer.nfc), merges_(listed_merges(vocabulary, index)) {
        for (const std::string& pattern : vocabulary.pre_tokenizer.patterns) patterns_.emplace_back(pattern);

        for (const auto& [spelling, token] : index) {
            std::optional<std::string> bytes = spelled_bytes(spelling);
            if (!bytes) continue;
            if (bytes->size() == 1) byte_tokens_[static_cast<unsigned char>(bytes->front())] = token;
            if (vocabulary.pre_tokenizer.ignore_merges) whole_words_.emplace(*std::move(bytes), token);
        }
    }

    void encode(std::string_view run, bool /*starts_text*/, std::vector<Token>& tokens) const override {
        const std::string composed = nfc_ ? to_nfc(run) : std::string();
        std::vector<std::string_view> words{nfc_ ? composed : run};
        for (const WordPattern& pattern : patterns_) words = pattern.cut(words);

        Merger merger(merges_);
        std::string key;
        for (const std::string_view word : words) {
            if (const auto whole = whole_words_.find(key.assign(word)); whole != whole_words_.end()) {
                tokens.push_back(whole->second);
                continue;
            }
            const size_t begin = tokens.size();
            for (const char byte : word) {
                if (const auto& token = byte_tokens_[static_cast<unsigned char>(byte)]) tokens.push_back(*token);
            }
            merger.merge(tokens, begin);
        }
    }

    [[nodiscard]] std::string decode(const Piece& piece) const override {
        return piece.type == TokenType::kUserDefined ? piece.text : spelled_bytes(piece.text).value_or(piece.text);
    }

private:
    bool nfc_;
    std::vector<WordPattern> patterns_;
    MergeTable merges_;
    /// Some vocabularies lack a few rare bytes. Their own tokenizers drop those, and so does this one.
    std::array<std::optional<Token>, 256> byte_tokens_;
    std::unordered_map<std::string, Token> whole_words_;  // by their bytes; only with ignore_merges
};

}  // namespace

std::unique_ptr<RunEncoder> make_byte_level_bpe(const Vocabulary& vocabulary) {
    PieceIndex index;
    index_pieces(vocabulary, TokenType::kNormal, index);
    return std::make_unique<ByteLevelBpe>(vocabulary, index);
}

}  // namespace vkserve
