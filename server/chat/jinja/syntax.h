#pragma once

// A parsed template.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/operators.h"

namespace vkserve::jinja {

struct Expression {
    /// The comments list the operands.
    enum class Kind : uint8_t {
        kConstant,
        kString,
        kName,
        kList,         // items
        kTuple,        // items
        kDict,         // key, value, key, value...
        kAttribute,    // object
        kItem,         // object, key
        kSlice,        // object, start, stop, step
        kNot,          // operand
        kAnd,          // left, right
        kOr,           // left, right
        kBinary,       // left, right
        kComparisons,  // first, then for each further term of a < b < c a kBinary with its right operand alone
        kConditional,  // condition, if true, if false
        kCall,         // function, arguments...
        kFilter,       // subject, arguments...
        kTest,         // subject, arguments...
        kKeyword,      // value: the argument text=value
        kSpread,       // list: the argument *list
        kSpreadNamed,  // dict: the argument **dict
        kBlockText,    // what the body of a Capture wrote, as the subject of its first filter
    };

    Kind kind = Kind::kConstant;
    uint32_t line = 0;
    uint32_t height = 1;
    std::string text;  // a string's contents, or the name of a variable, attribute, keyword, filter or test
    std::vector<Expression> operands;
    Value constant;                   // never one that lives on a Heap
    BinaryOperator binary = nullptr;  // of kBinary
    Builtin builtin = nullptr;        // of kFilter and kTest; null if unknown, which fails only if it is reached
};

struct Statement;
using Body = std::vector<Statement>;

struct Print {
    Expression value;  // a kString for the text between tags
};

struct If {
    std::vector<Expression> conditions;
    std::vector<Body> branches;  // one for each condition, and one more if there is an else
};

struct For {
    Expression target;
    Expression items;
    std::optional<Expression> filter;
    bool recursive = false;
    Body body;
    Body otherwise;
};

/// A target is a kName, a kAttribute of a namespace, or a kTuple of targets.
struct Set {
    Expression target;
    Expression value;
};

/// A block whose text goes through filters, and then to a variable ({% set x %}) or the output ({% filter %}).
struct Capture {
    std::optional<Expression> target;
    Expression value;
    Body body;
};

/// A block with a scope of its own: {% with %} and {% generation %}.
struct With {
    std::vector<Set> bindings;
    Body body;
};

struct Macro {
    struct Parameter {
        std::string name;
        std::optional<Expression> otherwise;
    };

    std::string name;
    std::vector<Parameter> parameters;
    bool takes_varargs = false;  // a macro takes further arguments only if its body names them
    bool takes_kwargs = false;
    Body body;
};

struct CallBlock {
    Expression call;
    Macro caller;
};

/// How a statement ends. As a statement itself: {% break %} or {% continue %}.
enum class Flow : uint8_t { kOnward, kBreak, kContinue };

struct Statement {
    uint32_t line = 0;
    std::variant<Print, If, For, Set, Capture, With, Macro, CallBlock, Flow> node;
};

}  // namespace vkserve::jinja
