#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/grammar/masks.h"
#include "engine/models/model.h"
#include "engine/runtime/load.h"
#include "engine/text/tokenizer.h"
#include "server/api/model_traits.h"
#include "server/api/picture_memory.h"
#include "server/api/settings.h"
#include "server/chat/chat_template.h"
#include "server/chat/dialect.h"
#include "server/chat/turn.h"

namespace vkserve::api {

/// What a conversation gets unless its request says otherwise.
struct ChatDefaults {
    std::string template_variables;  // --chat-template-kwargs: a JSON object, or empty
    std::optional<bool> reasoning;   // --reasoning on or off; none: as the template has it
    ReasoningFormat reasoning_format = ReasoningFormat::kApart;
    std::optional<uint32_t> reasoning_budget;  // tokens
    bool prefills_assistant = true;            // a final assistant message is continued
};

struct BackendOptions {
    runtime::LoadOptions load;
    Engine::Options engine;
    std::string alias;                         // empty: the model's file name
    std::filesystem::path chat_template_file;  // empty: the model's own template
    std::string chat_template;                 // --chat-template: Jinja, or a name such as "chatml"; empty: as above
    Settings defaults;
    ChatDefaults chat;
    bool shows_metrics = false;
    bool shows_slots = true;
    bool serves_embeddings = false;  // an encoder always does
    bool needs_ranker = false;
    std::optional<Pooling> pooling;  // none: as the model's file says
};

/// A loaded model with all that it takes to answer requests. Any number of threads may use one at once.
struct Backend {
    /// Takes as long as loading does. The members load in their order, so the quick checks come first.
    Backend(const std::filesystem::path& path, const BackendOptions& options);

    /// The prompt of a conversation without tools. Unless it brings variables, the template gets those of the flags.
    [[nodiscard]] ChatPrompt render_chat(ChatInput input) const;

    const std::shared_ptr<const models::Model> model;
    const std::string name;
    const Settings defaults;
    const ChatDefaults chat_defaults;
    const std::shared_ptr<const Json> template_variables;  // an object: all that `chat_defaults` sets
    const bool shows_metrics;
    const bool shows_slots;
    const std::optional<Pooling> pooling;  // none: embeddings are off
    const InfillTokens infill_tokens;
    const Tokenizer tokenizer;
    const ChatTemplate chat_template;
    const grammar::TokenIndex token_index;
    const Dialect dialect;
    runtime::Deployment deployment;
    PictureMemory picture_memory;
    Engine engine;            // after all that a constraint or a tile refers to
    const size_t capacity;    // the sequences that may run or wait at once
    const int64_t loaded_at;  // seconds since 1970
};

/// How a vocabulary's special token is spelled; empty if it has none.
std::string spelling(const Tokenizer& tokenizer, std::optional<Token> token);

}  // namespace vkserve::api
