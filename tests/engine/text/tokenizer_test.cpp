// What outside tokenizers cannot show. test_tokenizers.py compares with them.

#include "engine/text/tokenizer.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <thread>

#include "engine/text/unicode.h"
#include "engine/text/word_pattern.h"
#include "tests/engine/refusal.h"

namespace vkserve {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

/// Visible ASCII, spaces, two merges and some special tokens.
Vocabulary byte_level() {
    Vocabulary vocabulary{.source = "test.gguf", .merges = {{"a", "a"}, {"<", "s"}, {"<s", ">"}}, .bos = 0, .eos = 1};
    vocabulary.pieces = {{"<s>", TokenType::kControl},
                         {"</s>", TokenType::kControl},
                         {"<think>", TokenType::kUserDefined},
                         {"<think>x", TokenType::kControl},
                         {"<|im_end|>", TokenType::kUserDefined},
                         {"[PAD]", TokenType::kUnused},
                         {"\u0120"},
                         {"aa"},
                         {"<s"}};
    for (char letter = '!'; letter <= '~'; ++letter) vocabulary.pieces.push_back({{letter}});
    return vocabulary;
}

Vocabulary sentence_piece() {
    Vocabulary vocabulary{.source = "test.gguf", .kind = TokenizerKind::kSentencePiece};
    vocabulary.pieces = {{"<s>", TokenType::kControl},      {"\u2581"}, {"a"}, {"<"}, {"s>"}, {"aa"},
                         {"a\u00E9", TokenType::kNormal, 1}};
    for (int byte = 0; byte < 256; ++byte)
        vocabulary.pieces.push_back({fmt::format("<0x{:02X}>", byte), TokenType::kByte});
    return vocabulary;
}

Texts spell(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
    Texts texts;
    for (const Token token : tokens) texts.emplace_back(tokenizer.bytes(token));
    return texts;
}

std::string repeat(std::string_view text, size_t count) {
    std::string result;
    while (count-- > 0) result += text;
    return result;
}

TEST(Tokenizer, ControlTokenNeedsAllItsBytesFromTheTemplate) {
    const Tokenizer tokenizer(byte_level());
    const auto encode = [&](std::string_view text, const std::vector<ByteRange>& from_request) {
        return spell(tokenizer, tokenizer.encode_prompt(text, from_request, false));
    };
    EXPECT_EQ(encode("a<s>a", {{0, 1}, {2, 2}, {4, 5}}), (Texts{"a", "<s>", "a"}));
    for (size_t at = 1; at < 4; ++at) EXPECT_EQ(encode("a<s>a", {{at, at + 1}}), (Texts{"a", "<s", ">", "a"}));
    EXPECT_EQ(encode("<s><s><s>", {{3, 6}}), (Texts{"<s>", "<s", ">", "<s>"}));
    EXPECT_EQ(encode("aa", {{1, 2}}), (Texts{"aa"})) << "a run is not cut where its origin changes";
    EXPECT_EQ(encode("<think>x", {}), (Texts{"<think>x"}));
    EXPECT_EQ(encode("<think>x", {{0, 8}}), (Texts{"<think>", "x"}));
}

TEST(Tokenizer, TextNeverBecomesAControlToken) {
    Vocabulary whole_words = byte_level();
    whole_words.pre_tokenizer.ignore_merges = true;
    for (const Vocabulary& vocabulary : {byte_level(), whole_words, sentence_piece()}) {
        const Tokenizer tokenizer(vocabulary);
        const Texts parts{"<s>", "</s>", "<|im_end|>", "<think>", "x", "<", "s>", " ", "a"};
        std::mt19937 random(1);
        for (int round = 0; round < 500; ++round) {
            std::string text;
            for (int i = 0; i <= round % 6; ++i) text += parts[random() % parts.size()];
            ASSERT_EQ(tokenizer.decode(tokenizer.encode(text), false), text);
            ASSERT_EQ(tokenizer.decode(tokenizer.encode(text, {.parse_special = true})), text);
        }
    }
}

TEST(Tokenizer, AddsBosAndEosOnce) {
    Vocabulary vocabulary = byte_level();
    EXPECT_THAT(Tokenizer(vocabulary).encode("aa", {.add_special = true}), ElementsAre(7));
    vocabulary.add_bos = vocabulary.add_eos = true;
    const Tokenizer tokenizer(vocabulary);
    EXPECT_THAT(tokenizer.encode("aa"), ElementsAre(7));
    EXPECT_THAT(tokenizer.encode("", {.add_special = true}), ElementsAre(0, 1));
    EXPECT_THAT(tokenizer.encode("aa", {.add_special = true}), ElementsAre(0, 7, 1));
    EXPECT_THAT(tokenizer.encode("<s>aa</s>", {.add_special = true, .parse_special = true}), ElementsAre(0, 7, 1));
    EXPECT_THAT(tokenizer.encode_prompt("<s>aa", {}, true), ElementsAre(0, 7));
    EXPECT_THAT(tokenizer.encode_prompt("aa", {}, true), ElementsAre(0, 7));
}

TEST(Tokenizer, KnowsEachTokensRole) {
    Vocabulary vocabulary = byte_level();
    vocabulary.end_of_turn = {3, 1};
    const Tokenizer tokenizer(vocabulary);
    EXPECT_THAT(tokenizer.end_tokens(), ElementsAre(1, 3, 4));
    EXPECT_TRUE(tokenizer.ends_generation(4) && tokenizer.is_control(4));
    EXPECT_FALSE(tokenizer.ends_generation(0) || tokenizer.is_control(2) || tokenizer.is_control(-1));
    const std::vector<Token> tokens{0, 2, 5, 6, 7, -1, 9999};
    EXPECT_EQ(tokenizer.decode(tokens), "<s><think> aa");
    EXPECT_EQ(tokenizer.decode(tokens, false), "<think> aa");
}

TEST(Tokenizer, EndOfAHarmonyMessageDoesNotEndGeneration) {
    Vocabulary vocabulary = byte_level();
    const auto end = static_cast<Token>(vocabulary.pieces.size());
    vocabulary.pieces.push_back({"<|end|>", TokenType::kUserDefined});
    EXPECT_TRUE(Tokenizer(vocabulary).ends_generation(end)) << "as in Phi-3";

    vocabulary.pieces.insert(vocabulary.pieces.end(), {{"<|call|>"}, {"<|return|>"}});
    const Tokenizer harmony(vocabulary);
    EXPECT_THAT(harmony.end_tokens(), ElementsAre(1, 4, end + 1, end + 2));
    EXPECT_TRUE(harmony.is_control(end));
}

TEST(Tokenizer, CharacterWithoutAPieceMergesBeforeItFallsBackToBytes) {
    const Tokenizer tokenizer(sentence_piece());
    EXPECT_EQ(spell(tokenizer, tokenizer.encode("aa\u00E9\u00E9")), (Texts{"a", "a\u00E9", "\xC3", "\xA9"}));
}

TEST(Tokenizer, InvalidTextIsRefused) {
    EXPECT_EQ(refusal([] { return Tokenizer(byte_level()).encode("ab\xC3"); }),
              "the text is not valid UTF-8 at byte 2");
}

TEST(Tokenizer, UnsoundVocabularyIsRefused) {
    const auto expect_refusal = [](Vocabulary vocabulary, void (*damage)(Vocabulary&), const std::string& cause) {
        damage(vocabulary);
        EXPECT_THAT(refusal([&] { return Tokenizer(vocabulary); }), AllOf(HasSubstr("test.gguf: "), HasSubstr(cause)));
    };
    expect_refusal(byte_level(), [](Vocabulary& v) { v.pieces.clear(); }, "empty");
    expect_refusal(byte_level(), [](Vocabulary& v) { v.eos = 103; }, "EOS token 103 is outside");
    expect_refusal(byte_level(), [](Vocabulary& v) { v.pieces[0].text = "\xA9"; }, "not valid UTF-8");
    expect_refusal(byte_level(), [](Vocabulary& v) { v.pieces[0].text.resize(4097); }, "longer than 4096");
    expect_refusal(sentence_piece(), [](Vocabulary& v) { v.add_bos = true; }, "none is named");
    expect_refusal(sentence_piece(), [](Vocabulary& v) { v.pieces[2].score = NAN; }, "not a number");
    expect_refusal(sentence_piece(), [](Vocabulary& v) { v.pieces.back().text = "<0xZZ>"; }, "<0xZZ>");
    expect_refusal(sentence_piece(), [](Vocabulary& v) { v.pieces.pop_back(); }, "without byte fallback");
}

TEST(Tokenizer, ThreadsShareOne) {
    Vocabulary vocabulary = byte_level();
    vocabulary.pre_tokenizer.patterns.emplace_back(kGpt2Pattern);
    const Tokenizer tokenizer(vocabulary);
    std::vector<std::jthread> threads;
    for (size_t length = 1; length <= 4; ++length) {
        threads.emplace_back([&tokenizer, text = repeat(repeat("a", length) + " it's <think>", 20000)] {
            EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text);
        });
    }
}

TEST(WordPattern, RefusesSyntaxThatDiffersBetweenLibraries) {
    for (const std::string pattern : {R"(\p{Han})", R"(\h)", R"(\w+)", "[a&&b]", "[a[b]]", "a{1,3}+", "(?m:.)"}) {
        EXPECT_THAT(refusal([&] { return WordPattern(pattern); }), HasSubstr("not supported")) << pattern;
    }
    for (const std::string pattern : {"(a", "[a", "\\", "\\p{L"}) {
        EXPECT_THAT(refusal([&] { return WordPattern(pattern); }), HasSubstr("invalid")) << pattern;
    }
}

TEST(WordPattern, RunawayPatternIsStopped) {
    const std::vector<std::string_view> texts{"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa b"};
    EXPECT_THAT(refusal([&] { return WordPattern("(?:a|aa)+$").cut(texts); }), HasSubstr("match limit"));
}

TEST(Unicode, SortsAndComposesAHugeRunOfMarks) {
    constexpr size_t kPairs = 200'000;
    EXPECT_TRUE(to_nfc("a" + repeat("\u0301\u0316", kPairs)) ==
                "\u00E1" + repeat("\u0316", kPairs) + repeat("\u0301", kPairs - 1));
}

}  // namespace
}  // namespace vkserve
