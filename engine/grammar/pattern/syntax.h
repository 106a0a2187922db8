#pragma once

#include <string_view>
#include <vector>

#include "engine/grammar/code_set.h"

namespace vkserve::grammar {

struct Expression {
    enum class Kind : uint8_t { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd, kAhead, kNotAhead };

    Kind kind;
    std::vector<Expression> parts;
    Count count;       // of kRepeat
    uint32_t set = 0;  // of kCharacter, in PatternSyntax::sets
};

struct PatternSyntax {
    Expression root;
    std::vector<CodeSet> sets;
};

PatternSyntax parse_pattern(std::string_view pattern, Budget& budget);

/// What `\p{name}` stands for. Fails unless it is a general category, `Any` or `ASCII`.
CodeSet unicode_property(std::string_view name);

}  // namespace vkserve::grammar
