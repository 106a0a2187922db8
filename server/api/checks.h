#pragma once

// The error replies that every use of the engine can end in.

#include <chrono>
#include <cstddef>
#include <functional>

#include "server/api/backend.h"

namespace vkserve::api {

/// The longest that a request waits for the engine before it looks whether its client is still there.
inline constexpr std::chrono::milliseconds kClientCheckInterval{100};

/// The prompt must not be empty, and must fit the context, with a token to spare if it is to be `continued`.
void check_prompt_length(size_t tokens, const Backend& backend, bool continued);

/// Throws if the engine has given the request up.
void check_events(const Events& events);

void check_client(const std::function<bool()>& connected);

[[noreturn]] void refuse_for_full_queue();

}  // namespace vkserve::api
