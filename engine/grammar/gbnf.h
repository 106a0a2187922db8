#pragma once

#include <string_view>

#include "engine/grammar/builder.h"
#include "engine/text/tokenizer.h"

namespace vkserve::grammar {

/// Adds a grammar in llama-server's GBNF and returns its `root`. Fails, naming the line, if it is broken.
Node add_gbnf(Builder& builder, std::string_view text, const Tokenizer& tokenizer);

}  // namespace vkserve::grammar
