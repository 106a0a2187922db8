#pragma once

// Prompts that are no conversation.

#include <cstddef>
#include <vector>

#include "server/api/backend.h"
#include "server/api/field.h"

namespace vkserve::api {

/// The prompts in a field that holds one or a list of them. An array with a token id in it is one prompt.
std::vector<Field> list_prompts(const Field& field, size_t most);

/// A string, or an array of token ids and strings. Only a string at the start gets the model's opening token.
std::vector<Token> read_prompt(const Field& field, const Backend& backend);

/// The prompt for the text between a `prefix` and a `suffix`, in which a control token's spelling stays text.
std::vector<Token> read_gap(const Field& prefix, const Field& suffix, const Backend& backend);

/// The same from the fields of /infill, after the other files that it gives.
std::vector<Token> read_infill(const Field& body, const Backend& backend);

/// Ends a filled gap also where the model would begin another file.
void stop_at_end_of_gap(const Backend& backend, Settings& settings);

}  // namespace vkserve::api
