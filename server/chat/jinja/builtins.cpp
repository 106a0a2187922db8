#include "server/chat/jinja/builtins.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::jinja {
namespace {

class Function final : public Object {
public:
    Function(Builtin function, const Value& self) : function_(function), self_(self) {}

    [[nodiscard]] std::string_view type_name() const override { return "function"; }
    [[nodiscard]] bool is_callable() const override { return true; }
    Value call(const Arguments& arguments) override { return function_(self_, arguments); }

private:
    Builtin function_;
    Value self_;
};

}  // namespace

const Value& Argument::operator*() const {
    if (value == nullptr) fail("the argument '{}' is missing", name);
    return *value;
}

std::optional<Text> Argument::optional_text() const { return is_set() ? std::optional(value->text()) : std::nullopt; }

const Value* Arguments::find(std::string_view name) const {
    spend(named.size());
    for (const auto& [key, value] : named) {
        if (key.view() == name) return &value;
    }
    return nullptr;
}

Items Arguments::positional_items() const {
    Items items;
    for (const Value& value : positional) items.push_back(value);
    return items;
}

void Arguments::fill(std::span<Argument> parameters) const {
    if (positional.size() > parameters.size()) {
        fail("a call has {} arguments, but takes at most {}", positional.size(), parameters.size());
    }
    for (size_t i = 0; i < positional.size(); ++i) parameters[i].value = &positional[i];
    for (const auto& [key, value] : named) {
        const auto parameter = std::ranges::find(parameters, key.view(), &Argument::name);
        if (parameter == parameters.end() || parameter->value != nullptr) {
            fail("the argument '{}' is unknown or given twice", printable(key.view()));
        }
        parameter->value = &value;
    }
}

Value make_function(Builtin function, const Value& self) { return make<Function>(function, self); }

void update(Dict& dict, const Arguments& arguments) {
    if (arguments.positional.size() > 1) fail("a mapping is made from at most one other");
    for (const Value& source : arguments.positional) {
        for (const Value& item : source.is<Dict*>() ? source.dict().pairs() : iterate(source)) {
            const Items pair = iterate(item);
            if (pair.size() != 2) fail("a mapping is made from pairs");
            dict.set(pair[0], pair[1]);
        }
    }
    for (const auto& [key, value] : arguments.named) dict.set(key, value);
}

int64_t truncate_to_integer(const Value& number) {
    if (number.is_integer()) return number.integer();
    if (!(std::abs(number.number()) < 0x1p63)) fail("an integer does not fit in 64 bits");
    return static_cast<int64_t>(number.number());
}

}  // namespace vkserve::jinja
