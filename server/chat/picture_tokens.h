#pragma once

// The tokens that stand for a picture in a prompt, as transformers' processors have them.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/images/picture.h"
#include "engine/text/tokenizer.h"
#include "server/chat/chat_template.h"

namespace vkserve {

/// What the family's templates write for a picture.
std::string_view picture_placeholder(images::Family family);

/// Makes control tokens of the family's markers, so that a request's text cannot spell them. Fails if one is missing.
Vocabulary with_picture_markers(Vocabulary vocabulary, images::Family family);

struct PromptTokens {
    std::vector<Token> tokens;
    std::vector<uint32_t> tile_positions;  // where each tile begins, for the pictures in the prompt's order
};

/// Puts each picture's tokens in the place of its placeholder. `layouts` is indexed by PlacedPicture::picture, and the
/// tokenizer's vocabulary has been through with_picture_markers().
PromptTokens encode_with_pictures(const ChatPrompt& prompt, std::span<const images::Layout> layouts,
                                  const images::Recipe& recipe, const Tokenizer& tokenizer);

}  // namespace vkserve
