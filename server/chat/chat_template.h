#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/json.h"
#include "engine/text/byte_range.h"
#include "server/chat/conversation.h"

namespace vkserve {

namespace jinja {
class Template;
}

/// The parts of a request that a template sees. The pointers need to live only until ChatTemplate::render returns.
struct ChatInput {
    /// An array of objects in OpenAI's shape, each with a string `role` and a `content` that is a string, null or
    /// absent. A tool call's `arguments` may be JSON text, as clients send it.
    const Json* messages = nullptr;
    const Json* tools = nullptr;        // an array in OpenAI's shape; null or empty: no tools
    const Json* variables = nullptr;    // chat_template_kwargs: an object, or null
    bool add_generation_prompt = true;  // end with the opening of the assistant's turn
    /// If the last message is the assistant's and calls no tool, its text takes the place of that opening, so that the
    /// model continues it.
    bool continue_final_message = true;
    size_t pictures = 0;  // each has one picture_mark() in a content
};

struct PlacedPicture {
    size_t picture = 0;     // as in its picture_mark()
    ByteRange placeholder;  // in the prompt's text
};

/// What Tokenizer::encode_prompt takes.
struct ChatPrompt {
    std::string text;
    std::vector<ByteRange> from_request;  // in order and apart
    std::vector<PlacedPicture> pictures;  // in the text's order
};

/// Turns a conversation into a model's prompt. Any number of threads may use one at once.
class ChatTemplate {
public:
    /// `source` is Jinja; if it is empty, ChatML stands in and a notice is logged. The tokens are given as they are
    /// spelled, or empty. Fails, naming the line, if the source does not parse. `placeholder` stands for a picture in a
    /// prompt, and is empty for a model that takes none.
    ChatTemplate(std::string source, std::string bos_token, std::string eos_token, std::string placeholder = {});

    /// The Jinja in use.
    [[nodiscard]] const std::string& source() const { return source_; }

    /// Any Error means that the template does not take this conversation, and is for the client to read: the template
    /// called raise_exception, met a value that it cannot handle, or passed a limit.
    [[nodiscard]] ChatPrompt render(const ChatInput& input) const;

private:
    /// Learns them by rendering a few small conversations.
    [[nodiscard]] TemplateHabits find_habits() const;
    /// Whether the conversation's PROBE_1 and PROBE_2 come through, with a picture between if it has the mark of one.
    [[nodiscard]] bool shows(const Json& probe, const TemplateHabits& habits) const;
    /// Renders messages and tools that have been adapted, in place of those in `input`.
    [[nodiscard]] ChatPrompt run(const Json& messages, const Json& tools, const ChatInput& input,
                                 const TemplateHabits& habits, bool continued) const;

    std::string source_;
    std::string bos_token_;
    std::string eos_token_;
    std::string placeholder_;
    std::shared_ptr<const jinja::Template> parsed_;
    TemplateHabits habits_;
};

}  // namespace vkserve
