#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/token.h"
#include "engine/text/byte_range.h"
#include "engine/text/vocabulary.h"

namespace vkserve {

struct EncodeOptions {
    bool add_special = false;    // add BOS and EOS where the vocabulary asks for them and the text lacks them
    bool parse_special = false;  // a control token that is spelled in the text becomes that token
};

/// Text to tokens and back, in time near linear in the text. Any number of threads may use one at once.
class Tokenizer {
public:
    /// Fails if the vocabulary contradicts itself.
    explicit Tokenizer(Vocabulary vocabulary);
    Tokenizer(Tokenizer&&) noexcept;
    Tokenizer& operator=(Tokenizer&&) noexcept;
    ~Tokenizer();

    [[nodiscard]] const Vocabulary& vocabulary() const;
    [[nodiscard]] size_t size() const { return vocabulary().pieces.size(); }

    /// Fails unless `text` is valid UTF-8.
    [[nodiscard]] std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;

    /// Encodes text that the model is to continue, so EOS is never added. A control token is matched only where none
    /// of its bytes lies in `from_request`, whose ranges are in order and apart. User-defined tokens match anywhere,
    /// and the text between matches is tokenized as one run. `add_bos` is like EncodeOptions::add_special.
    [[nodiscard]] std::vector<Token> encode_prompt(std::string_view text, std::span<const ByteRange> from_request,
                                                   bool add_bos) const;

    /// What a token stands for, which may be a part of a character. A control token gives its spelling. Padding gives
    /// nothing, and so does an id outside the vocabulary.
    [[nodiscard]] std::string_view bytes(Token token) const;
    [[nodiscard]] bool is_control(Token token) const;

    /// EOS, the declared ends of a turn, and tokens with a customary spelling such as <|im_end|>.
    [[nodiscard]] std::span<const Token> end_tokens() const;
    [[nodiscard]] bool ends_generation(Token token) const;

    /// The tokens' bytes in a row, which need not be valid UTF-8. A space that SentencePiece added stays, and
    /// WordPiece has one before each word.
    [[nodiscard]] std::string decode(std::span<const Token> tokens, bool show_control = true) const;

private:
    struct Parts;
    std::unique_ptr<const Parts> parts_;
};

}  // namespace vkserve
