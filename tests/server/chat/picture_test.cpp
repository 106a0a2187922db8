// Pictures on their way through templates of each kind, and into tokens.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "server/chat/history/prompter.h"
#include "server/chat/picture_marks.h"
#include "server/chat/picture_tokens.h"
#include "tests/server/chat/toy_turns.h"

namespace vkserve {
namespace {

constexpr auto kStringsOnly = "{% for m in messages %}[{{ m.role }} {{ m.content | trim }}]{% endfor %}";
constexpr auto kPartsOnly =
    "{% for m in messages %}[{% for p in m.content %}"
    "{% if p.type == 'text' %}({{ p.text }}){% elif p.type == 'image' and m.role == 'user' %}<image>{% endif %}"
    "{% endfor %}]{% endfor %}";
constexpr auto kPartsForUser =
    "{% for m in messages %}[{% if m.content is string %}{{ m.content }}{% elif m.role == 'user' %}"
    "{% for p in m.content %}({{ p.text if p.type == 'text' else '<image>' }}){% endfor %}{% endif %}]{% endfor %}";

Json said(const char* role, const std::string& content) { return {{"role", role}, {"content", content}}; }

/// The prompt with each picture's number in the place of its placeholder, or the error.
std::string numbered(const std::string& source, const std::vector<Json>& turns, size_t pictures) {
    const Json messages = turns;
    const ChatTemplate chat_template(source, "", "", "<image>");
    try {
        ChatPrompt prompt = chat::Prompter(chat_template).render({.messages = &messages, .pictures = pictures}, false);
        for (size_t i = prompt.pictures.size(); i-- > 0;) {
            const auto [picture, range] = prompt.pictures[i];
            prompt.text.replace(range.begin, range.end - range.begin, fmt::format("#{}", picture));
        }
        return prompt.text;
    } catch (const Error& error) {
        return error.what();
    }
}

TEST(Pictures, AreSplicedIntoTextOrGivenAsPartsByRole) {
    const std::vector turns{said("system", "a" + picture_mark(0)), said("user", "<image>" + picture_mark(1) + "b")};
    EXPECT_EQ(numbered(kStringsOnly, turns, 2), "[system a#0][user <image>#1b]");
    EXPECT_EQ(numbered(kPartsForUser, turns, 2), "[a#0][(<image>)(#1)(b)]");
}

TEST(Pictures, ATemplateThatTakesOnlyPartsGetsTextAsOne) {
    EXPECT_EQ(numbered(kPartsOnly, {said("user", "a"), said("assistant", "b")}, 0), "[(a)][(b");
    EXPECT_EQ(numbered(kPartsOnly, {said("user", picture_mark(0) + "a")}, 1), "[#0(a)]");
}

TEST(Pictures, KeepTheirIdentityWhenMessagesMove) {
    const std::string without_system = "{% for m in messages if m.role != 'system' %}[{{ m.content }}]{% endfor %}";
    const std::vector turns{said("user", picture_mark(0)), said("system", picture_mark(1))};
    EXPECT_EQ(numbered(without_system, turns, 2), "[#1\n\n#0]");
}

TEST(Pictures, ThatAreDroppedOrRepeatedAreAnError) {
    const std::vector turns{said("user", picture_mark(0)), said("user", "<image>")};
    EXPECT_THAT(numbered("{{ messages[1].content }}", turns, 1), testing::HasSubstr("0 times"));
    EXPECT_THAT(numbered("{{ messages[0].content * 2 }}", turns, 1), testing::HasSubstr("2 times"));
}

/// Spells the tokens of a user's message, with a star where a tile begins and brackets around a control token.
std::string spelled(const std::string& content, const images::Recipe& recipe, const images::Layout& layout,
                    const std::vector<std::string>& markers) {
    Vocabulary vocabulary = toy_tokenizer({}, markers).vocabulary();
    vocabulary.space_prefix = SpacePrefix::kStartIfMissing;
    const Tokenizer tokenizer(with_picture_markers(std::move(vocabulary), recipe.family));
    const ChatTemplate chat_template("{{ messages[0].content }}", "", "",
                                     std::string(picture_placeholder(recipe.family)));
    const Json messages = Json::array({said("user", content)});
    const auto [tokens, positions] = encode_with_pictures(chat_template.render({.messages = &messages, .pictures = 1}),
                                                          {&layout, 1}, recipe, tokenizer);
    std::string text;
    for (uint32_t at = 0; at < tokens.size(); ++at) {
        const std::string bytes(tokenizer.bytes(tokens[at]));
        text += std::string(std::ranges::count(positions, at), '*');
        text += tokenizer.is_control(tokens[at]) ? "[" + bytes + "]" : bytes;
    }
    return text;
}

TEST(Pictures, NeedNoFillerInTheVocabulary) {
    const images::Recipe recipe{.family = images::Family::kGemma, .patch = 4};
    const std::string content = "<start_of_image>" + picture_mark(0) + "<end_of_image>";
    EXPECT_EQ(spelled(content, recipe, {.tile = {8, 4}}, {"<start_of_image>", "<end_of_image>"}),
              " <start_of_image>\n\n[<start_of_image>]*[<start_of_image>][<start_of_image>][<end_of_image>]\n\n"
              "<end_of_image>");
    EXPECT_THROW(spelled(content, recipe, {.tile = {8, 4}}, {"<start_of_image>"}), Error);
}

TEST(Pictures, TilesWithoutTokensOfTheirOwnAreNamedInText) {
    const images::Recipe recipe{.family = images::Family::kSmolVlm, .patch = 4};
    EXPECT_EQ(spelled("a" + picture_mark(0), recipe, {1, 2, {4, 4}}, {"<fake_token_around_image>", "<image>"}),
              " a[<fake_token_around_image>]<row_1_col_1>*[<image>]\n"
              "[<fake_token_around_image>]<row_2_col_1>*[<image>]\n\n"
              "[<fake_token_around_image>]<global-img>*[<image>][<fake_token_around_image>]");
}

}  // namespace
}  // namespace vkserve
