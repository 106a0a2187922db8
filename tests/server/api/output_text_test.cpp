#include "server/api/output_text.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "engine/base/utf8.h"

namespace vkserve::api {
namespace {

TEST(OutputText, HoldsBackOnlyWhatIsUndecided) {
    OutputText text({"END"});
    EXPECT_EQ(text.add("an E"), "an ");
    EXPECT_EQ(text.add("NE"), "EN");
    EXPECT_EQ(text.add("L \xE6\x9D"), "EL ");
    EXPECT_EQ(text.add("\xB1 EN"), "東 ");
    EXPECT_FALSE(text.stopped());
    EXPECT_EQ(text.add("D and more"), "");
    EXPECT_TRUE(text.stopped());
    EXPECT_EQ(text.finish(), "");
}

TEST(OutputText, NamesAndMayKeepItsStopString) {
    OutputText text({"never", "END"}, /*keeps_stop=*/true);
    EXPECT_EQ(text.add("an ENDing"), "an END");
    EXPECT_EQ(text.stop_string(), "END");
}

TEST(OutputText, AControlTokenStopsItOnlyByItsWholeSpelling) {
    OutputText text({"|", "ab", "<|sep|>"});
    EXPECT_EQ(text.add("a"), "");
    EXPECT_EQ(text.add_control("<|other|>"), "");
    EXPECT_FALSE(text.stopped());
    EXPECT_EQ(text.add_control("<|sep|>"), "a");
    EXPECT_EQ(text.stop_string(), "<|sep|>");
}

/// Feeds `bytes` in pieces of the sizes that `next_size` gives.
template <typename NextSize>
std::string feed(std::string_view bytes, const std::vector<std::string>& stops, NextSize next_size) {
    OutputText text(stops);
    std::string result;
    while (!bytes.empty() && !text.stopped()) {
        const size_t size = std::min<size_t>(next_size(), bytes.size());
        result += text.add(bytes.substr(0, size));
        EXPECT_EQ(valid_utf8_prefix(result), result.size());
        bytes.remove_prefix(size);
    }
    return result + text.finish();
}

TEST(OutputText, DoesNotDependOnWhereTokensEnd) {
    constexpr std::array kParts{"a", "b", "é", "🙂", "\xF0\x9F", "\x80", "\xFF"};
    constexpr size_t kValidParts = 4;
    std::mt19937 random(1);
    const auto make_text = [&](size_t parts, size_t kinds) {
        std::string text;
        while (parts-- > 0) text += kParts.at(random() % kinds);
        return text;
    };
    for (int round = 0; round < 2000; ++round) {
        const std::string bytes = make_text(30, kParts.size());
        const std::vector stops{make_text(2, kValidParts), make_text(3, kValidParts), make_text(4, kValidParts)};
        const std::string at_once = feed(bytes, stops, [&] { return bytes.size(); });
        ASSERT_EQ(feed(bytes, stops, [&] { return random() % 6; }), at_once) << "round " << round;
        for (const std::string& stop : stops) ASSERT_EQ(at_once.find(stop), std::string::npos) << "round " << round;
    }
}

}  // namespace
}  // namespace vkserve::api
