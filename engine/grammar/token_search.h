#pragma once

#include "engine/grammar/matcher.h"
#include "engine/grammar/token_groups.h"

namespace vkserve::grammar {

/// The tokens whose bytes `stack` can go on with.
TokenBits find_spelled_tokens(Matcher& matcher, StackId stack, const TokenGroups& vocabulary);

}  // namespace vkserve::grammar
