#pragma once

// The notations in which models write a call's arguments. Clients get JSON, whichever it is.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/grammar/builder.h"
#include "server/chat/output/markers.h"
#include "server/chat/output/pending.h"

namespace vkserve::chat {

/// Translates the arguments of one call as they come.
class ArgumentReader {
public:
    virtual ~ArgumentReader() = default;

    /// Appends to `json` all that it can settle. True once the arguments are over, well formed or not.
    virtual bool read(Pending& input, std::string& json) = 0;
};

/// In both methods `parameters` is the schema of an object.
class ArgumentStyle {
public:
    virtual ~ArgumentStyle() = default;

    /// What it cannot enforce it leaves out, and describes in `loosened`.
    virtual grammar::Node add_grammar(grammar::Builder& builder, const Markers& markers, const Json& parameters,
                                      std::vector<std::string>& loosened) const = 0;

    /// The style and the schema must outlive the reader.
    [[nodiscard]] virtual std::unique_ptr<ArgumentReader> reader(const Json& parameters) const = 0;
};

std::shared_ptr<const ArgumentStyle> json_arguments();

/// Like JSON, but with bare keys, and with strings that stand between two `quote`s and have no escapes.
std::shared_ptr<const ArgumentStyle> bare_arguments(std::string quote);

/// Each argument is: `key_opening` KEY `key_closing` `value_opening` VALUE `value_padding` `value_closing`.
struct ArgumentTags {
    std::string key_opening;
    std::string key_closing;
    Phrase value_opening{""};
    std::string value_padding;
    std::string value_closing;
};

/// A string is written as it is, and any other value as JSON, so only the schema tells "1" from 1.
std::shared_ptr<const ArgumentStyle> tagged_arguments(ArgumentTags tags);

/// Copies one JSON object or array. It stops early at a marker, so that a missing bracket swallows nothing.
class JsonCopier final : public ArgumentReader {
public:
    bool read(Pending& input, std::string& json) override;

private:
    size_t depth_ = 0;
    bool in_string_ = false;
    bool escaped_ = false;
};

/// Appends text as the inside of a JSON string.
void append_escaped(std::string& json, std::string_view text);

/// JSON's spelling for Python's True, False and None, which templates print. Other words stay.
std::string_view json_word(std::string_view word);

}  // namespace vkserve::chat
