#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "tests/engine/grammar/exercise.h"
#include "tests/engine/refusal.h"

namespace vkserve::grammar {
namespace {

using testing::HasSubstr;

std::shared_ptr<const Grammar> compile(std::string_view text) {
    Builder builder;
    const Node root = add_gbnf(builder, text, small_tokenizer());
    return std::move(builder).build(root);
}

bool matches(std::string_view grammar, std::string_view text) {
    static const TokenIndex index(small_tokenizer());
    std::vector<Token> tokens;
    for (const unsigned char byte : text) tokens.push_back(4 + byte);
    return takes(*index.constrain(compile(grammar))(), small_tokenizer(), tokens);
}

TEST(Gbnf, ReadsEachConstruct) {
    const std::array<std::string_view, 3> cases[] = {
        // A grammar, a text that it takes, and one that it does not.
        {R"(root ::= "a\x41\u00e9\U0001F600\n\t\r\\\"\[")", "aA\u00E9\U0001F600\n\t\r\\\"[", "a"},
        {R"(root ::= "\xe9")", "\u00E9", "\xE9"},
        {R"(root ::= [a-c\]x-]+)", "ab]-x", "d"},
        {"root ::= [^a-c\u65E5]", "\u672C", "\u65E5"},
        {"root ::= . .", "\n\U0001F600", "abc"},
        {R"(root ::= "ab"{2} "c"{1,} "d"{ 0 , 2 } "e"{0})", "ababccdd", "ababcddd"},
        {R"(root ::= ("a"?)* "b"*+)", "aab", "ba"},
        {R"(root ::= "a" | "b" | )", "", "ab"},
        {"# top\r\nroot ::=\r\n  a-1 # why\r\n\r\na-1 ::= \"#\" |\r\n \"y\"", "#", "#y"},
        {"root ::= (\n \"a\" # one\n \"b\"\n | \"c\"\n)\n", "ab", "a"},
        {"root ::= \"a\"\n  | \"b\"", "b", "ab"},
        {"root ::= \"a\"\nroot ::= \"b\"", "b", "a"},
        {R"(root ::= ("a"{1000}){0,2000000} "b")", "b", "ab"},
    };
    for (const auto& [grammar, taken, refused] : cases) {
        EXPECT_TRUE(matches(grammar, taken)) << grammar;
        EXPECT_FALSE(matches(grammar, refused)) << grammar;
    }
}

TEST(Gbnf, NamesTheFaultAndItsLine) {
    const std::pair<std::string, std::string_view> cases[] = {
        {"", "no rule named 'root'"},
        {"\nroot ::= a\n\n", "line 2 of the grammar: the rule 'a' is not defined"},
        {"root ::= a\na = \"x\"", "line 2 of the grammar: expected '::=' at '= \"x\"'"},
        {"root ::= \"a\n\n", "line 1 of the grammar: this \" is never closed"},
        {"root ::= [a", "this [ is never closed"},
        {"root ::= (\"a\"", "expected ')'"},
        {"root ::= \"a\")", "expected the end of the rule"},
        {"root ::= *", "expected the end of the rule"},
        {"root ::= [z-a]", "backwards"},
        {"root ::= \"a\"{3,2}", "backwards"},
        {"root ::= \"a\"{99999999999}", "expected a number"},
        {R"(root ::= [\d])", "after '\\'"},
        {R"(root ::= "\u12")", "4 hexadecimal digits"},
        {R"(root ::= "\ud800")", "surrogate"},
        {"root ::= \"\xFF\"", "UTF-8"},
        {"root ::= <[99999]>", "no token 99999"},
        {"root ::= <nothing>", "<nothing> is not one token"},
        {"root ::= root", "no text matches"},
        {"root ::= sum\nsum ::= \"-\"? sum \"+1\" | \"1\"", "the rule 'sum' can begin with itself"},
        {"root ::= " + std::string(100000, '('), "nested more than 128"},
        {std::string(kMaxGbnfBytes + 1, ' '), "longer than"},
    };
    for (const auto& [grammar, message] : cases)
        EXPECT_THAT(refusal([&] { return compile(grammar); }), HasSubstr(message));
}

TEST(Gbnf, TakesALongChainOfRules) {
    std::string grammar = "root ::= r0\nr30000 ::= \"a\"\n";
    for (int i = 0; i < 30000; ++i) grammar += fmt::format("r{} ::= r{}\n", i, i + 1);
    EXPECT_TRUE(matches(grammar, "a"));
}

/// Runs `exercise` on a fuzzer's seeds with a few bytes changed, and returns how many of them it could read.
int count_readable_mutants(const char* fuzzer, bool (*exercise)(std::string_view), int rounds) {
    const auto folder = std::filesystem::path(__FILE__).parent_path() / "../../fuzz/seeds" / fuzzer;
    const std::set<std::filesystem::path> files(std::filesystem::directory_iterator(folder), {});
    std::mt19937 random(1);
    int readable = 0;
    for (const auto& file : files) {
        std::ifstream stream(file);
        const std::string seed(std::istreambuf_iterator<char>(stream), {});
        EXPECT_TRUE(exercise(seed)) << file;
        for (int round = 0; round < rounds; ++round) {
            std::string text = seed;
            for (size_t edits = 1 + random() % 2; edits > 0; --edits) {
                const std::string piece = seed.substr(random() % seed.size(), random() % 4);
                const size_t at = random() % text.size();
                text.replace(at, random() % 3, piece);
            }
            EXPECT_NO_THROW(readable += exercise(text) ? 1 : 0) << text;
        }
    }
    return readable;
}

TEST(Gbnf, SurvivesMutation) { EXPECT_GT(count_readable_mutants("gbnf", exercise_gbnf, 400), 100); }

TEST(Schema, SurvivesMutation) { EXPECT_GT(count_readable_mutants("schema", exercise_schema, 100), 100); }

}  // namespace
}  // namespace vkserve::grammar
