#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "server/chat/jinja/value.h"

namespace vkserve::jinja {

/// The variables of the template's top level, of one turn of a loop, of a macro's call or of a block.
class Scope {
public:
    /// Empties the scope and puts it inside `parent`, which is null for the outermost.
    void reset(Scope* parent);

    /// Looks here and then outwards. Null if there is no such variable.
    [[nodiscard]] const Value* find(std::string_view name) const;
    void set(std::string_view name, const Value& value);

    /// Notes that a macro or a loop object refers to this scope, which therefore must not be reused.
    void capture();
    [[nodiscard]] bool is_captured() const { return captured_; }

private:
    std::pmr::vector<std::pair<std::string_view, Value>> variables_{&Heap::current()};
    Scope* parent_ = nullptr;
    bool captured_ = false;
};

}  // namespace vkserve::jinja
