#pragma once

#include <string_view>

#include "server/chat/jinja/syntax.h"

namespace vkserve::jinja {

Body parse(std::string_view source);

}  // namespace vkserve::jinja
