#pragma once

#include <string_view>

#include "engine/grammar/text_automaton.h"

namespace vkserve::grammar {

struct Format {
    TextAutomaton texts;  // the usual ones: all are valid, but not all valid ones are among them
    Count length;
};

/// Null if the format is not known. The result lasts as long as the program.
const Format* find_format(std::string_view name);

}  // namespace vkserve::grammar
