#pragma once

#include <string_view>

#include "engine/text/tokenizer.h"
#include "server/chat/formats/format.h"

namespace vkserve::chat {

/// Tells a model's format by its template: that of its calls by which parser reads `sample_call`, as Prompter gives it,
/// and that of its reasoning by the markers in `source`. The tokenizer must outlive the result.
Format recognize_format(std::string_view source, std::string_view sample_call, const Tokenizer& tokenizer);

}  // namespace vkserve::chat
