#include "engine/text/tokenizer.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/text/run_encoder.h"
#include "engine/text/special_tokens.h"
#include "engine/text/unicode.h"

namespace vkserve {
namespace {

constexpr size_t kMaxPieceBytes = 4096;            // bounds the work at each byte of a text
constexpr size_t kMaxTextBytes = size_t{1} << 30;  // positions in a word have 32 bits, and NFC may triple it

/// Files often declare only one of a model's ends, and some give the others the wrong type.
constexpr std::array<std::string_view, 13> kCustomaryEnds{
    "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>",    "<|endoftext|>", "<|end_of_text|>",
    "<EOT>",      "<|call|>",   "<|return|>", "<turn|>", "<|tool_response>", "<eos>"};

void check_vocabulary(const Vocabulary& vocabulary) {
    if (vocabulary.pieces.empty()) fail("the vocabulary is empty");
    for (const Piece& piece : vocabulary.pieces) {
        if (piece.text.size() > kMaxPieceBytes) {
            fail("the token \"{}\" is longer than {} bytes", printable(piece.text), kMaxPieceBytes);
        }
    }
    const auto check_id = [&](std::string_view role, Token token) {
        if (token < 0 || std::cmp_greater_equal(token, vocabulary.pieces.size())) {
            fail("the {} token {} is outside the vocabulary of {}", role, token, vocabulary.pieces.size());
        }
    };
    if (vocabulary.bos) check_id("BOS", *vocabulary.bos);
    if (vocabulary.eos) check_id("EOS", *vocabulary.eos);
    for (const Token token : vocabulary.end_of_turn) check_id("end-of-turn", token);
    if (vocabulary.kind == TokenizerKind::kWordPiece) check_id("unknown", vocabulary.word_piece.unknown);
    if (vocabulary.add_bos && !vocabulary.bos) fail("a BOS token is to be added, but none is named");
    if (vocabulary.add_eos && !vocabulary.eos) fail("an EOS token is to be added, but none is named");
}

/// Returns the tokens that end generation, in order. Those that a request could spell as one special token, and the
/// customary ones, become control tokens.
std::vector<Token> settle_end_tokens(Vocabulary& vocabulary) {
    std::set<Token> ends(vocabulary.end_of_turn.begin(), vocabulary.end_of_turn.end());
    if (vocabulary.eos) ends.insert(*vocabulary.eos);
    for (size_t id = 0; id < vocabulary.pieces.size(); ++id) {
        Piece& piece = vocabulary.pieces[id];
        const auto token = static_cast<Token>(id);
        const bool customary = std::ranges::count(kCustomaryEnds, piece.text) > 0;
        if (customary || (piece.type == TokenType::kUserDefined && ends.contains(token))) {
            piece.type = TokenType::kControl;
            ends.insert(token);
        }
    }
    // In Harmony's vocabulary, which has <|return|>, <|end|> closes one of the messages within a turn.
    const auto spelled = [&](std::string_view text) {
        return [&vocabulary, text](Token token) { return vocabulary.pieces[static_cast<size_t>(token)].text == text; };
    };
    if (std::ranges::any_of(ends, spelled("<|return|>"))) std::erase_if(ends, spelled("<|end|>"));
    return {ends.begin(), ends.end()};
}

std::unique_ptr<RunEncoder> make_encoder(const Vocabulary& vocabulary) {
    if (vocabulary.kind == TokenizerKind::kSentencePiece) return make_sentence_piece(vocabulary);
    if (vocabulary.kind == TokenizerKind::kWordPiece) return make_word_piece(vocabulary);
    return make_byte_level_bpe(vocabulary);
}

}  // namespace

struct Tokenizer::Parts {
    explicit Parts(Vocabulary checked)
        : vocabulary(std::move(checked)),
          end_tokens(settle_end_tokens(vocabulary)),
          special_tokens(vocabulary.pieces),
          encoder(make_encoder(vocabulary)) {
        bytes.reserve(vocabulary.pieces.size());
        for (const Piece& piece : vocabulary.pieces) {
            if (piece.type == TokenType::kUnused) {
                bytes.emplace_back();
            } else {
                bytes.push_back(piece.is_control() ? piece.text : encoder->decode(piece));
            }
        }
    }

    Vocabulary vocabulary;
    std::vector<Token> end_tokens;
    SpecialTokens special_tokens;
    std::unique_ptr<RunEncoder> encoder;
    std::vector<std::string> bytes;  // of each token
};

Tokenizer::Tokenizer(Vocabulary vocabulary) {
    const std::string source = vocabulary.source;
    try {
        check_vocabulary(vocabulary);
        parts_ = std::make_unique<Parts>(std::move(vocabulary));
    } catch (const Error& error) {
        fail("{}: {}", source, error.what());
    }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

const Vocabulary& Tokenizer::vocabulary() const { return parts_->vocabulary; }

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
    const ByteRange text_only{0, options.parse_special ? 0 : text.size()};
    std::vector<Token> tokens = encode_prompt(text, {&text_only, 1}, options.add_special);
    const Vocabulary& known = vocabulary();
    if (options.add_special && known.add_eos && known.eos && (tokens.empty() || tokens.back() != known.eos)) {
        tokens.push_back(*known.eos);
    }
    return tokens;
}

std::vector<Token> Tokenizer::encode_prompt(std::string_view text, std::span<const ByteRange> from_request,
                                            bool add_bos) const {
    if (text.size() > kMaxTextBytes) fail("the text has {} bytes, and the limit is {}", text.size(), kMaxTextBytes);
    if (const size_t valid = valid_utf8_prefix(text); valid != text.size()) {
        fail("the text is not valid UTF-8 at byte {}", valid);
    }
    const Vocabulary& known = vocabulary();
    std::vector<Token> tokens;
    size_t run_begin = 0;
    bool strip_run_start = false;
    const auto encode_run = [&](size_t run_end, bool strip_run_end) {
        std::string_view run = text.substr(run_begin, run_end - run_begin);
        if (strip_run_start) run = without_leading_space(run);
        if (strip_run_end) run = without_trailing_space(run);
        if (!run.empty()) parts_->encoder->encode(run, run_begin == 0, tokens);
    };
    for (const auto& [token, range] : parts_->special_tokens.find_all(text, from_request)) {
        const Piece& piece = known.pieces[static_cast<size_t>(token)];
        encode_run(range.begin, piece.strips_left);
        tokens.push_back(token);
        run_begin = range.end;
        strip_run_start = piece.strips_right;
    }
    encode_run(text.size(), false);

    if (add_bos && known.add_bos && known.bos && (tokens.empty() || tokens.front() != known.bos)) {
        tokens.insert(tokens.begin(), *known.bos);
    }
    return tokens;
}

std::string_view Tokenizer::bytes(Token token) const {
    const auto id = static_cast<size_t>(token);
    return id < size() ? parts_->bytes[id] : std::string_view();
}

bool Tokenizer::is_control(Token token) const {
    const auto id = static_cast<size_t>(token);
    return id < size() && vocabulary().pieces[id].is_control();
}

std::span<const Token> Tokenizer::end_tokens() const { return parts_->end_tokens; }

bool Tokenizer::ends_generation(Token token) const { return std::ranges::binary_search(end_tokens(), token); }

std::string Tokenizer::decode(std::span<const Token> tokens, bool show_control) const {
    std::string text;
    for (const Token token : tokens) {
        if (show_control || !is_control(token)) text += bytes(token);
    }
    return text;
}

}  // namespace vkserve
