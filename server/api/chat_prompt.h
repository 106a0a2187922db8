#pragma once

// From a rendered conversation to what the engine takes. Text from the messages never becomes a control token.

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "server/api/backend.h"
#include "server/api/picture.h"

namespace vkserve::api {

struct Prompt {
    std::vector<Token> tokens;
    std::vector<PromptImage> images;
};

struct Decoding {
    bool uses_cache = true;
    std::function<void()> before_each;  // picture; may be empty, and may throw
};

/// `pictures` are those of the conversation. None is decoded unless the prompt is within every limit.
Prompt make_prompt(Backend& backend, const ChatPrompt& prompt, std::span<const Picture> pictures,
                   const Decoding& decoding = {});

/// The number of its tokens, for which nothing is decoded.
size_t prompt_length(const Backend& backend, const ChatPrompt& prompt, std::span<const Picture> pictures);

}  // namespace vkserve::api
