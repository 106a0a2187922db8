#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/base/error.h"
#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

struct Statement;

/// The template called raise_exception. The message is its own.
class Raised : public Error {
public:
    using Error::Error;
};

/// A rendering has used up its steps or its memory.
class Exhausted : public Error {
public:
    using Error::Error;
};

/// Jinja as Hugging Face transformers sets it up: trim_blocks, lstrip_blocks, loop controls, no autoescape.
/// Every Error but Raised begins with "line N: ".
class Template {
public:
    explicit Template(std::string_view source);

    /// Any number of threads may render at once, each on its own Heap. The result lives as long as both that heap and
    /// this template.
    [[nodiscard]] Text render(const Dict& variables) const;

private:
    std::shared_ptr<const std::vector<Statement>> body_;
};

}  // namespace vkserve::jinja
