// What may follow `is`.

#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/printing.h"

namespace vkserve::jinja {
namespace {

template <bool (*Predicate)(const Value&)>
Value unary(const Value& self, const Arguments& arguments) {
    arguments.bind();
    return Predicate(self);
}

template <char... Symbol>
Value by_operator(const Value& self, const Arguments& arguments) {
    static constexpr char kSymbol[] = {Symbol..., 0};
    const auto [other] = arguments.bind("other");
    return find_operator(kSymbol)(self, *other);
}

template <typename... Types>
bool is_any_of(const Value& value) {
    return (value.is<Types>() || ...);
}

template <bool Wanted>
bool is_constant(const Value& value) {
    return value.is<bool>() && value.is_true() == Wanted;
}

template <int Rest>
bool has_parity(const Value& value) {
    return equals(find_operator("%")(value, 2), Rest);
}

bool is_defined(const Value& value) { return !value.is<Undefined>(); }
bool is_escaped(const Value& value) { return value.is<Text>() && value.text().is_markup(); }
bool is_callable(const Value& value) { return value.is<Object*>() && value.get<Object*>()->is_callable(); }
bool names_filter(const Value& value) { return value.is<Text>() && find_filter(value.text().view()) != nullptr; }
bool names_test(const Value& value) { return value.is<Text>() && find_test(value.text().view()) != nullptr; }

/// Has a length and can be indexed.
bool is_sequence(const Value& value) {
    return value.is<List*>() ? value.get<List*>()->has_indices() : is_any_of<Text, Dict*, Undefined>(value);
}

template <bool Upper>
Value test_case(const Value& self, const Arguments& arguments) {
    const Value text = to_text(self);
    return find_method(text, Upper ? "isupper" : "islower")(text, arguments);
}

Value test_divisible_by(const Value& self, const Arguments& arguments) {
    return equals(by_operator<'%'>(self, arguments), 0);
}

Value test_same_as(const Value& self, const Arguments& arguments) {
    const auto [other] = arguments.bind("other");
    if (self.is<List*>()) return self.get<List*>() == other->get<List*>();
    if (self.is<Dict*>()) return self.get<Dict*>() == other->get<Dict*>();
    return is_defined(self) && self.type_name() == other->type_name() && equals(self, *other);
}

constexpr NamedBuiltin kTests[] = {
    {"defined", unary<is_defined>},
    {"undefined", unary<is_any_of<Undefined>>},
    {"none", unary<is_any_of<None>>},
    {"boolean", unary<is_any_of<bool>>},
    {"true", unary<is_constant<true>>},
    {"false", unary<is_constant<false>>},
    {"integer", unary<is_any_of<int64_t, HugeInteger>>},
    {"float", unary<is_any_of<double>>},
    {"number", unary<is_any_of<bool, int64_t, HugeInteger, double>>},
    {"string", unary<is_any_of<Text>>},
    {"mapping", unary<is_any_of<Dict*>>},
    {"iterable", unary<is_any_of<Text, List*, Dict*, Undefined>>},
    {"sequence", unary<is_sequence>},
    {"callable", unary<is_callable>},
    {"escaped", unary<is_escaped>},
    {"filter", unary<names_filter>},
    {"test", unary<names_test>},
    {"even", unary<has_parity<0>>},
    {"odd", unary<has_parity<1>>},
    {"divisibleby", test_divisible_by},
    {"lower", test_case<false>},
    {"upper", test_case<true>},
    {"sameas", test_same_as},
    {"in", by_operator<'i', 'n'>},
    {"==", by_operator<'=', '='>},
    {"eq", by_operator<'=', '='>},
    {"equalto", by_operator<'=', '='>},
    {"!=", by_operator<'!', '='>},
    {"ne", by_operator<'!', '='>},
    {"<", by_operator<'<'>},
    {"lt", by_operator<'<'>},
    {"lessthan", by_operator<'<'>},
    {"<=", by_operator<'<', '='>},
    {"le", by_operator<'<', '='>},
    {">", by_operator<'>'>},
    {"gt", by_operator<'>'>},
    {"greaterthan", by_operator<'>'>},
    {">=", by_operator<'>', '='>},
    {"ge", by_operator<'>', '='>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_named<Builtin>(kTests, name); }

}  // namespace vkserve::jinja
