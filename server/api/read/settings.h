#pragma once

#include <cstddef>

#include "server/api/backend.h"
#include "server/api/field.h"
#include "server/api/settings.h"

namespace vkserve::api {

inline constexpr int64_t kMaxChoicesOfPrompt = 128;
inline constexpr size_t kMaxStopStrings = 64;  // and as many stop tokens
inline constexpr size_t kMaxStopBytes = 1024;  // in one

/// Reads the fields that every generating endpoint takes. Each has its own way to ask for logprobs.
Settings read_settings(const Field& body, const Backend& backend);

/// Reads the id of one of the model's tokens.
Token read_token(const Field& field, const Backend& backend);

}  // namespace vkserve::api
