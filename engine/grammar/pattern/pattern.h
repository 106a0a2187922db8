#pragma once

#include <string_view>

#include "engine/grammar/text_automaton.h"

namespace vkserve::grammar {

/// The texts in which an ECMAScript regular expression finds a match, read as with the `u` flag.
/// Fails, with a reason that starts in lower case, if it is broken, too large or not supported.
TextAutomaton compile_pattern(std::string_view pattern, Budget& budget);

}  // namespace vkserve::grammar
