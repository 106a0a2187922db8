#pragma once

// The time that prompts tell a model.

#include <ctime>

namespace vkserve {

/// The local time, unless it has been pinned.
std::tm prompt_time();

/// From now on it is this instant, in UTC, so that a prompt is the same on any day.
void pin_prompt_time(std::time_t instant);

}  // namespace vkserve
