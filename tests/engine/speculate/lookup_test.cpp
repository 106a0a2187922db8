#include "engine/speculate/lookup.h"

#include <gmock/gmock.h>

#include <random>
#include <string>

namespace vkserve::speculate {
namespace {

/// A token for each character. The first `prompt` come at once, and the others one by one.
struct Text {
    Text(std::string_view text, size_t prompt) : tokens(text.begin(), text.end()) {
        for (size_t length = prompt; length <= tokens.size(); ++length) {
            lookup.follow(std::span(tokens).first(length),
                          [this](uint32_t /*matched*/, bool was_right) { outcomes += was_right ? '+' : '-'; });
        }
    }

    [[nodiscard]] std::string draft(uint32_t count) const {
        const std::vector<Token> guessed = lookup.draft(tokens, count);
        return {guessed.begin(), guessed.end()};
    }

    std::vector<Token> tokens;
    Lookup lookup;
    std::string outcomes;
};

TEST(Lookup, ContinuesTheLongestMatchAndNotTheLatest) {
    const Text text("the cat sat. a bat flew. the cat ", 30);
    EXPECT_EQ(text.lookup.matched(), 8);
    EXPECT_EQ(text.draft(4), "sat.");
}

TEST(Lookup, HasNoDraftWithoutTwoTokensInCommon) {
    for (const char* each : {"a", "ab", "abca"}) {
        const Text text(each, 1);
        EXPECT_EQ(text.lookup.matched(), 0);
        EXPECT_EQ(text.draft(3), "");
    }
}

TEST(Lookup, ContinuesARepetitionPastTheEnd) { EXPECT_EQ(Text("xabcab", 6).draft(7), "cabcabc"); }

TEST(Lookup, TellsHowItsGuessesWouldHaveFaredAfterThePrompt) {
    EXPECT_EQ(Text("ababab12345|1234x", 14).outcomes, "++-");
}

TEST(Lookup, GoesOnNearWhereACopyWasEdited) {
    const std::string source = "0123456789ABCDEFGHIJ_x();first, and much later: y();second|";
    EXPECT_EQ(Text(source + "0123456789ABCDEFGHIJ_z();", source.size()).draft(5), "first");
}

TEST(Lookup, FindsAsLongAMatchAsAPlainSearchInRandomText) {
    std::mt19937 random(1);
    std::vector<Token> text;
    Lookup lookup;
    while (text.size() < 600) {  // so the indexes grow several times
        text.push_back(static_cast<Token>(random() % 8));
        lookup.follow(text, [](uint32_t, bool) {});
        size_t longest = 0;
        for (size_t place = 1; place < text.size(); ++place) {
            const auto earlier = std::span(text).first(place);
            const auto ends = std::mismatch(earlier.rbegin(), earlier.rend(), text.rbegin());
            longest = std::max<size_t>(longest, ends.first - earlier.rbegin());
        }
        ASSERT_EQ(lookup.matched(), longest < kShortestMatch ? 0 : longest) << text.size();
    }
}

}  // namespace
}  // namespace vkserve::speculate
