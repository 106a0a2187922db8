#include "engine/base/json.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "engine/base/utf8.h"
#include "tests/engine/refusal.h"

namespace vkserve {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string parse_error(std::string_view text, JsonLimits limits = {}) {
    return refusal([&] { return parse_json(text, "the body", limits); });
}

TEST(Json, BuildsWhatTheLibraryBuilds) {
    for (const std::string_view text :
         {R"({"z":1,"a":[true,null,-2,1.5,"\u00e9\ud83d\ude42",{},[]],"m":{"k":{"j":0}}})", R"({"a":1,"b":2,"a":[3]})",
          "18446744073709551615", R"("a\u0000b")", "[[]]"}) {
        EXPECT_EQ(dump_json(parse_json(text, "the body")), Json::parse(text).dump());
    }
}

TEST(Json, LimitsAreExact) {
    EXPECT_EQ(parse_error(R"([{"a":1,"b":2}])", {.depth = 2, .keys = 2}), "");
    EXPECT_EQ(parse_error(R"([{"a":[]}])", {.depth = 2}), "the body is nested more than 2 levels deep");
    EXPECT_EQ(parse_error(R"({"a":1,"b":2,"c":3})", {.keys = 2}), "the body has an object with more than 2 keys");
    EXPECT_THAT(parse_error(std::string(1'000'000, '[')), HasSubstr("nested"));
}

TEST(Json, ErrorsAreShortValidText) {
    const std::vector<std::string> texts{"",      "{",        "{} x",        std::string("{}\0x", 4),
                                         "1e999", "\"\xFF\"", R"("\ud800")", '"' + std::string(9999, 'a')};
    for (const std::string& text : texts) {
        const std::string message = parse_error(text);
        EXPECT_THAT(message, StartsWith("the body is not valid JSON: "));
        EXPECT_EQ(valid_utf8_prefix(message), message.size());
        EXPECT_LT(message.size(), 300);
    }
}

TEST(Json, DumpReplacesInvalidText) { EXPECT_EQ(dump_json("a\xFF"), "\"a\uFFFD\""); }

TEST(Utf8, StopsAtWhatIsNotWellFormed) {
    EXPECT_EQ(valid_utf8_prefix(std::string_view("a\0\u00E9\u6771\U0010FFFF", 11)), 11);
    // A stray continuation, a cut character, two overlong forms, a surrogate, and one past the last character.
    for (const std::string bad : {"\x80", "\xE6\x9D", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
        EXPECT_EQ(valid_utf8_prefix("ab" + bad), 2);
    }
}

TEST(Utf8, PrintableIsOneShortLine) {
    EXPECT_EQ(printable("na\u00EFve\n\x1B[0m\xFF\u2028"), "na\u00EFve\\x0a\\x1b[0m\\xff\\xe2\\x80\\xa8");
    EXPECT_EQ(printable("ab\u00E9", 4), "ab\u00E9");
    EXPECT_EQ(printable("ab\u00E9", 3), "ab...");
}

}  // namespace
}  // namespace vkserve
