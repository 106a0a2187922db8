#include "engine/grammar/masks.h"

#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "engine/grammar/gbnf.h"
#include "tests/engine/grammar/walks.h"
#include "tests/engine/refusal.h"

namespace vkserve::grammar {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Masks : public testing::Test {
protected:
    ConstraintMaker finish(Node root) { return index.constrain(std::exchange(builder, {}).build(root)); }
    ConstraintMaker gbnf(std::string_view text) { return finish(add_gbnf(builder, text, tokenizer)); }

    static Token byte(char value) { return 4 + static_cast<uint8_t>(value); }
    static void feed(Constraint& constraint, std::string_view bytes) {
        for (const char value : bytes) constraint.accept(byte(value));
    }

    const Tokenizer tokenizer{small_vocabulary()};
    const TokenIndex index{tokenizer};
    Builder builder;
};

/// A grammar as a tree, matched by trying everything.
struct Tree {
    enum Kind : uint8_t { kWords, kText, kSequence, kChoice, kRepeat, kRoot } kind;
    std::vector<std::string> words;  // any one of them; for kText, the marker
    std::vector<Tree> parts;
    Count count;
};

class NaiveMatcher {
public:
    NaiveMatcher(const Tree& root, std::string text) : root_(root), text_(std::move(text)), ends_(match(root, {0})) {}

    [[nodiscard]] bool is_whole() const { return ends_.contains(text_.size()); }
    [[nodiscard]] bool can_go_on() const { return is_whole() || ends_.contains(kBeyond); }

private:
    using Places = std::set<size_t>;
    static constexpr size_t kBeyond = SIZE_MAX;  // past the text's end, where anything may follow

    [[nodiscard]] Places match_leaf(const Tree& tree, size_t start) const {
        if (start == kBeyond) return {kBeyond};
        const std::string_view rest = std::string_view(text_).substr(start);
        Places ends;
        for (size_t length = 0; tree.kind == Tree::kText && length <= rest.size(); ++length) {
            if (rest.substr(0, length).find(tree.words[0]) == std::string_view::npos) ends.insert(start + length);
        }
        for (size_t i = 0; tree.kind == Tree::kWords && i < tree.words.size(); ++i) {
            if (rest.starts_with(tree.words[i])) {
                ends.insert(start + tree.words[i].size());
            } else if (tree.words[i].starts_with(rest)) {
                ends.insert(kBeyond);
            }
        }
        return ends;
    }

    [[nodiscard]] Places match(const Tree& tree, Places starts) const {
        Places ends;
        if (starts.empty()) return ends;
        switch (tree.kind) {
            case Tree::kSequence:
                for (const Tree& part : tree.parts) starts = match(part, starts);
                return starts;
            case Tree::kChoice:
                for (const Tree& part : tree.parts) ends.merge(match(part, starts));
                return ends;
            case Tree::kRepeat:
                for (uint32_t done = 0; done <= tree.count.most && !starts.empty(); ++done) {
                    if (done >= tree.count.least)
                        std::erase_if(starts, [&](size_t at) { return !ends.insert(at).second; });
                    starts = match(tree.parts[0], starts);
                }
                return ends;
            case Tree::kRoot:
                if (starts.erase(kBeyond) > 0) ends.insert(kBeyond);
                ends.merge(match(root_, starts));
                return ends;
            default:
                for (const size_t start : starts) ends.merge(match_leaf(tree, start));
                return ends;
        }
    }

    const Tree& root_;
    std::string text_;
    Places ends_;
};

Tree random_tree(std::mt19937& random, int depth) {
    const std::vector<std::string> words{"a", "b", "ab", "", "\u00E9", "\"", " ", "aaa", "\u65E5"};
    const auto word = [&] { return words[random() % words.size()]; };
    switch (random() % (depth == 0 ? 3 : 9)) {
        case 0:
            return {Tree::kWords, {word(), word()}};
        case 1:
            return {Tree::kWords, {word()}};
        case 2:
            return random() % 2 == 0 ? Tree{Tree::kText, {"a" + word()}} : Tree{Tree::kWords, {"a", "b", "c"}};
        case 3:
        case 4:
            return {Tree::kSequence, {}, {random_tree(random, depth - 1), random_tree(random, depth - 1)}};
        case 5:
            return {Tree::kChoice, {}, {random_tree(random, depth - 1), random_tree(random, depth - 1)}};
        case 6: {  // recursion that is not on the left, and can end
            const Tree again{Tree::kSequence, {}, {{Tree::kWords, {"b"}}, {Tree::kRoot}}};
            return {Tree::kRepeat, {}, {again}, {0, 1}};
        }
        default: {
            const uint32_t least = random() % 3;
            const uint32_t more = std::array{0U, 2U, 20U, kUnbounded - least}[random() % 4];
            return {Tree::kRepeat, {}, {random_tree(random, depth - 1)}, {least, least + more}};
        }
    }
}

Node add_tree(Builder& builder, const Tree& tree, Node root) {
    std::vector<Node> parts;
    parts.reserve(tree.parts.size() + tree.words.size());
    for (const Tree& part : tree.parts) parts.push_back(add_tree(builder, part, root));
    for (const std::string& word : tree.words) parts.push_back(builder.literal(word));
    if (tree.kind == Tree::kRoot) return root;
    if (tree.kind == Tree::kText) return builder.text_without(tree.words);
    if (tree.kind == Tree::kRepeat) return builder.repeat(parts[0], tree.count.least, tree.count.most);
    return tree.kind == Tree::kSequence ? builder.sequence(parts) : builder.choice(parts);
}

TEST_F(Masks, AgreeWithANaiveMatcher) {
    std::mt19937 random(1);
    std::vector<Token> tried{3, byte('<'), byte('c'), byte('\xC3'), byte('\xA9'), byte('\xE6'), byte('"')};
    for (Token token = byte('\xFF') + 1; token < static_cast<Token>(tokenizer.size()); ++token) tried.push_back(token);
    for (int round = 0; round < 80; ++round) {
        const Tree tree = random_tree(random, 3);
        const Node root = builder.declare();
        builder.define(root, add_tree(builder, tree, root));
        const auto constraint = finish(root)();
        for (std::string text; text.size() < 8;) {
            const TokenMask mask = constraint->allowed();
            ASSERT_EQ(allows(mask, kEnd), NaiveMatcher(tree, text).is_whole()) << round << ": " << text;
            std::vector<Token> possible;
            for (const Token token : tried) {
                const std::string longer = text + std::string(tokenizer.bytes(token));
                ASSERT_EQ(allows(mask, token), NaiveMatcher(tree, longer).can_go_on()) << round << ": " << longer;
                if (allows(mask, token)) possible.push_back(token);
            }
            if (possible.empty()) break;
            const Token token = possible[random() % possible.size()];
            constraint->accept(token);
            text += tokenizer.bytes(token);
        }
    }
}

TEST_F(Masks, CountCharactersUpToALargeBound) {
    const auto constraint = gbnf("root ::= [^\"]{3,500}")();
    for (size_t done = 0; done <= 500; ++done) {
        const TokenMask mask = constraint->allowed();
        ASSERT_EQ(allows(mask, kEnd), done >= 3);
        for (Token token = byte('\xFF') + 1; token < static_cast<Token>(tokenizer.size()); ++token) {
            const std::string_view bytes = tokenizer.bytes(token);
            const bool fits = done + code_points(bytes).size() <= 500 && bytes.find('"') == std::string_view::npos;
            ASSERT_EQ(allows(mask, token), fits) << done << ": " << bytes;
        }
        if (done < 500) feed(*constraint, "\u00E9");
    }
}

TEST_F(Masks, TakeOnlyWellFormedCharacters) {
    const ConstraintMaker maker = gbnf("root ::= .");
    const auto next_after = [&](std::string_view bytes) {
        const auto constraint = maker();
        feed(*constraint, bytes);
        const std::vector<Token> tokens = allowed_tokens(constraint->allowed());
        return std::pair(tokens.front() - byte(0), tokens.back() - byte(0));
    };
    EXPECT_EQ(next_after("\xE0"), std::pair(0xA0, 0xBF));
    EXPECT_EQ(next_after("\xED"), std::pair(0x80, 0x9F));
    EXPECT_EQ(next_after("\xF0"), std::pair(0x90, 0xBF));
    EXPECT_EQ(next_after("\xF4"), std::pair(0x80, 0x8F));
    for (const char lead : {'\x80', '\xC0', '\xC1', '\xF5'}) EXPECT_FALSE(allows(maker()->allowed(), byte(lead)));
}

TEST_F(Masks, KeepControlTokensApartFromTheirSpelling) {
    const TokenMask free = finish(builder.text_without({}))()->allowed();
    EXPECT_FALSE(allows(free, kControl) || allows(free, kPadding));
    EXPECT_EQ(allowed_tokens(free).size(), tokenizer.size() - 2);
    EXPECT_THAT(allowed_tokens(gbnf(R"(root ::= "<|mark|>")")()->allowed()), ElementsAre(byte('<')));
    EXPECT_THAT(allowed_tokens(gbnf(R"(root ::= "</s>")")()->allowed()), ElementsAre(byte('<')));
    EXPECT_THAT(allowed_tokens(gbnf(R"(root ::= "<call>\n{}")")()->allowed()), ElementsAre(3, byte('<')));
    EXPECT_THAT(allowed_tokens(gbnf(R"(root ::= (<|mark|> | <[0]> | <[3]>) "a")")()->allowed()),
                ElementsAre(kEnd, kControl, 3));

    const ConstraintMaker thought = gbnf(R"(root ::= !<|mark|>* <|mark|> "a")");
    EXPECT_TRUE(takes(*thought(), tokenizer, {3, byte('\xFF'), kControl, byte('a')}));
    EXPECT_FALSE(takes(*thought(), tokenizer, {kControl, kControl, byte('a')}));
    EXPECT_FALSE(allows(thought()->allowed(), kEnd) || allows(thought()->allowed(), kPadding));
    EXPECT_THAT(refusal([&] { return finish(builder.token(kPadding))()->allowed(); }), HasSubstr("no token"));
}

TEST_F(Masks, NeverLeadIntoADeadEnd) {
    EXPECT_THAT(allowed_tokens(gbnf("root ::= \"x\" loop | \"y\" | \"z\" []\nloop ::= \"x\" loop")()->allowed()),
                ElementsAre(byte('y')));
}

TEST_F(Masks, SurviveDeepNestingAndAFullCache) {
    const ConstraintMaker maker = gbnf(R"g(root ::= "(" root ")" | "[" root "]" | "")g");
    const auto deep = maker();
    const auto idle = maker();
    feed(*idle, "[(");
    const size_t depth = kMatcherCacheBytes / 300;  // a state takes more than that
    feed(*deep, std::string(depth, '(') + "[]" + std::string(depth - 1, ')'));
    EXPECT_THAT(allowed_tokens(deep->allowed()), ElementsAre(byte(')')));
    EXPECT_TRUE(takes(*idle, tokenizer, {byte(')'), byte(']')}));
}

TEST_F(Masks, FollowAGrammarWithExponentiallyManyParses) {
    const auto constraint = gbnf(R"(root ::= "a" root "b" | "a" root "c" | "a" root | "")")();
    feed(*constraint, std::string(80, 'a') + std::string(79, 'b') + "c");
    EXPECT_THAT(allowed_tokens(constraint->allowed()), ElementsAre(kEnd));
}

TEST_F(Masks, EndAStepThatTakesTooMuchWork) {
    std::string text = "root ::=";
    for (int i = 0; i < 100000; ++i) text += " .?";
    const ConstraintMaker maker = gbnf(text);
    EXPECT_THAT(refusal([&] { return maker()->allowed(); }), HasSubstr("too ambiguous"));
}

TEST_F(Masks, AreTheSameOnManyThreads) {
    const std::string text = R"(root ::= "[" (root | [a-z]{1,30})* "]")";
    const auto walk = [&](const ConstraintMaker& maker, size_t seed) {
        std::mt19937 random(seed);
        return random_text(*maker(), tokenizer, random, 200);
    };
    const ConstraintMaker shared = gbnf(text);
    std::vector<std::optional<std::string>> texts(4);
    {
        std::vector<std::jthread> threads;
        threads.reserve(texts.size());
        for (size_t i = 0; i < texts.size(); ++i) threads.emplace_back([&, i] { texts[i] = walk(shared, i); });
    }
    for (size_t i = 0; i < texts.size(); ++i) EXPECT_EQ(texts[i], walk(gbnf(text), i));
}

}  // namespace
}  // namespace vkserve::grammar
