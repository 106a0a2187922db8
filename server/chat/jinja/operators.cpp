#include "server/chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <utility>

#include "engine/base/error.h"
#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/printing.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {
namespace {

using Operand = const Value&;

[[noreturn]] void fail_on_types(std::string_view verb, Operand left, Operand right) {
    left.require_defined();
    right.require_defined();
    fail("cannot {} {} and {}", verb, left.type_name(), right.type_name());
}

bool are_integers(Operand left, Operand right) { return left.is_integer() && right.is_integer(); }

/// Both lists, or both tuples.
bool are_sequences(Operand left, Operand right) {
    const auto* first = left.get<List*>();
    const auto* second = right.get<List*>();
    return first != nullptr && second != nullptr && first->has_indices() && first->kind == second->kind;
}

void require_numbers(std::string_view verb, Operand left, Operand right) {
    const auto computes = [](Operand value) { return value.is_integer() || value.is<double>(); };
    if (!computes(left) || !computes(right)) fail_on_types(verb, left, right);
}

void require_divisible(Operand left, Operand right) {
    require_numbers("divide", left, right);
    if (right.number() == 0) fail("division by zero");
}

void require_fit(bool overflowed) {
    if (overflowed) fail("an integer does not fit in 64 bits");
}

std::partial_ordering compare(Operand left, Operand right) {
    const Descent descent;
    if (are_integers(left, right)) return left.integer() <=> right.integer();
    if (left.is_number() && right.is_number()) return left.number() <=> right.number();
    if (left.is<Text>() && right.is<Text>()) {
        spend_on_bytes(std::min(left.text().size(), right.text().size()));
        return left.text().view() <=> right.text().view();
    }
    if (!are_sequences(left, right)) fail_on_types("compare", left, right);
    const Items first = left.get<List*>()->items;
    const Items second = right.get<List*>()->items;
    for (size_t i = 0; i < first.size() && i < second.size(); ++i) {
        if (!equals(first[i], second[i])) return compare(first[i], second[i]);
    }
    return first.size() <=> second.size();
}

bool dicts_equal(const Dict& left, const Dict& right) {
    if (&left == &right) return true;
    return left.entries().size() == right.entries().size() &&
           std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
               const Value* other = right.find(entry.first);
               return other != nullptr && equals(entry.second, *other);
           });
}

Value concatenate(Operand left, Operand right) {
    Text result = to_text(left).with_markup(false);
    return result += to_text(right);
}

Value subtract(Operand left, Operand right) {
    require_numbers("subtract", left, right);
    if (!are_integers(left, right)) return left.number() - right.number();
    int64_t difference = 0;
    require_fit(__builtin_sub_overflow(left.integer(), right.integer(), &difference));
    return difference;
}

Value multiply(Operand left, Operand right) {
    if (left.is_integer() && (right.is<Text>() || right.is<List*>())) return multiply(right, left);
    if (left.is<Text>() && right.is_integer()) return repeat(left.text(), right.integer());
    if (const auto* list = left.get<List*>(); list != nullptr && list->has_indices() && right.is_integer()) {
        Items repeated;
        for (int64_t i = 0; i < right.integer() && !list->items.empty(); ++i) repeated += list->items;
        return make_list(repeated, list->kind);
    }
    require_numbers("multiply", left, right);
    if (!are_integers(left, right)) return left.number() * right.number();
    int64_t product = 0;
    require_fit(__builtin_mul_overflow(left.integer(), right.integer(), &product));
    return product;
}

Value divide(Operand left, Operand right) {
    require_divisible(left, right);
    return left.number() / right.number();
}

/// Has the sign of the divisor.
Value modulo(Operand left, Operand right) {
    if (left.is<Text>()) return format_with_percent(left.text(), right);
    require_divisible(left, right);
    const auto adjusted = [](auto rest, auto divisor) {
        return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
    };
    if (!are_integers(left, right)) {
        return std::copysign(adjusted(std::fmod(left.number(), right.number()), right.number()), right.number());
    }
    return right.integer() == -1 ? 0 : adjusted(left.integer() % right.integer(), right.integer());
}

Value floor_divide(Operand left, Operand right) {
    require_divisible(left, right);
    const Value multiple = subtract(left, modulo(left, right));
    if (!are_integers(left, right)) return std::round(multiple.number() / right.number());
    return right.integer() == -1 ? negate(multiple) : Value(multiple.integer() / right.integer());
}

Value power(Operand left, Operand right) {
    require_numbers("take the power of", left, right);
    if (!are_integers(left, right) || right.integer() < 0) {
        const double result = std::pow(left.number(), right.number());
        if (!std::isfinite(result)) fail("a power has no finite, real value");
        return result;
    }
    Value result = 1;
    Value square = left;
    for (int64_t exponent = right.integer(); exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1) result = multiply(result, square);
        if (exponent > 1) square = multiply(square, square);
    }
    return result;
}

Items slice_items(Items items, Operand start, Operand stop, int64_t step) {
    const int64_t size = std::ssize(items);
    const int64_t lowest = step > 0 ? 0 : -1;
    const int64_t highest = size + lowest;
    const auto resolve = [&](Operand bound, int64_t otherwise) {
        if (bound.is<None>()) return otherwise;
        return std::clamp(bound.integer() < 0 ? bound.integer() + size : bound.integer(), lowest, highest);
    };
    const int64_t first = resolve(start, step > 0 ? lowest : highest);
    const int64_t last = resolve(stop, step > 0 ? highest : lowest);
    if (step == 1) return items.slice(first, std::max(first, last));
    const int64_t stride = std::clamp(step, -size - 1, size + 1);
    Items picked;
    for (int64_t i = first; step > 0 ? i < last : i > last; i += stride) picked.push_back(items[i]);
    return picked;
}

Text slice_text(const Text& text, Operand start, Operand stop, int64_t step) {
    if (step != 1) return join(Text(), slice_items(characters(text), start, stop, step));
    const auto resolve = [&](Operand bound, size_t otherwise) -> size_t {
        if (bound.is<None>()) return otherwise;
        const size_t offset = character_offset(text.view(), bound.integer());
        if (offset != kNotFound) return offset;
        return bound.integer() < 0 ? 0 : text.size();
    };
    const size_t first = resolve(start, 0);
    return text.slice(first, std::max(first, resolve(stop, text.size())));
}

Value get_by_index(Operand value, int64_t index) {
    if (const auto* list = value.get<List*>(); list != nullptr && list->has_indices()) {
        const int64_t size = std::ssize(list->items);
        if (index >= -size && index < size) return list->items[index < 0 ? index + size : index];
    }
    if (const auto* text = value.get<Text>()) {
        const size_t offset = character_offset(text->view(), index);
        if (offset < text->size()) return text->slice(offset, offset + first_character(text->from(offset).view()).size);
    }
    return Undefined{};
}

constexpr std::pair<std::string_view, BinaryOperator> kOperators[] = {
    {"+", add},
    {"-", subtract},
    {"*", multiply},
    {"/", divide},
    {"//", floor_divide},
    {"%", modulo},
    {"**", power},
    {"~", concatenate},
    {"==", [](Operand left, Operand right) -> Value { return equals(left, right); }},
    {"!=", [](Operand left, Operand right) -> Value { return !equals(left, right); }},
    {"<", [](Operand left, Operand right) -> Value { return std::is_lt(compare(left, right)); }},
    {"<=", [](Operand left, Operand right) -> Value { return std::is_lteq(compare(left, right)); }},
    {">", [](Operand left, Operand right) -> Value { return std::is_gt(compare(left, right)); }},
    {">=", [](Operand left, Operand right) -> Value { return std::is_gteq(compare(left, right)); }},
    {"in", [](Operand left, Operand right) -> Value { return contains(right, left); }},
    {"not in", [](Operand left, Operand right) -> Value { return !contains(right, left); }},
};

}  // namespace

BinaryOperator find_operator(std::string_view symbol) { return find_named<BinaryOperator>(kOperators, symbol); }

bool equals(const Value& left, const Value& right) {
    const Descent descent;
    if (const auto* text = left.get<Text>()) {
        if (!right.is<Text>() || text->size() != right.get<Text>()->size()) return false;
        spend_on_bytes(text->size());
        return text->view() == right.get<Text>()->view();
    }
    if (left.is_number()) return right.is_number() && std::is_eq(compare(left, right));
    if (const auto* list = left.get<List*>()) {
        const auto* other = right.get<List*>();
        return other != nullptr && list->kind == other->kind && std::ranges::equal(list->items, other->items, equals);
    }
    if (left.is<Dict*>()) return right.is<Dict*>() && dicts_equal(left.dict(), right.dict());
    if (left.is<Object*>()) return left.get<Object*>() == right.get<Object*>();
    return left.is<None>() ? right.is<None>() : right.is<Undefined>();
}

bool less(const Value& left, const Value& right) { return std::is_lt(compare(left, right)); }

bool contains(const Value& container, const Value& item) {
    if (const auto* text = container.get<Text>()) return find_first(text->view(), item.text().view()) != kNotFound;
    if (const auto* dict = container.get<Dict*>()) return dict->find(item) != nullptr;
    return std::ranges::any_of(iterate(container), [&](Operand candidate) { return equals(candidate, item); });
}

Value add(const Value& left, const Value& right) {
    if (left.is<Text>() && right.is<Text>()) {
        const bool markup = left.text().is_markup() || right.text().is_markup();
        Text result = markup ? escape_html(left.text()) : left.text();
        return result += markup ? escape_html(right.text()) : right.text();
    }
    if (are_sequences(left, right)) {
        List result = *left.get<List*>();
        return make_list(result.items += right.get<List*>()->items, result.kind);
    }
    require_numbers("add", left, right);
    if (!are_integers(left, right)) return left.number() + right.number();
    int64_t sum = 0;
    require_fit(__builtin_add_overflow(left.integer(), right.integer(), &sum));
    return sum;
}

Value negate(const Value& value) { return value.is<double>() ? Value(-value.number()) : subtract(0, value.integer()); }

Value get_attribute(const Value& value, std::string_view name) {
    value.require_defined();
    if (auto* object = value.get<Object*>()) return object->attribute(name);
    if (const Builtin method = find_method(value, name)) return make_function(method, value);
    const Value* found = value.is<Dict*>() ? value.dict().find(Text(name)) : nullptr;
    return found != nullptr ? *found : Undefined{name};
}

Value get_item(const Value& value, const Value& key) {
    value.require_defined();
    if (const Value* found = value.is<Dict*>() ? value.dict().find(key) : nullptr) return *found;
    if (key.is_integer()) return get_by_index(value, key.integer());
    return key.is<Text>() ? get_attribute(value, key.text().view()) : Undefined{};
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
    const int64_t stride = step.is<None>() ? 1 : step.integer();
    if (stride == 0) fail("a slice's step is zero");
    if (const auto* text = value.get<Text>()) return slice_text(*text, start, stop, stride);
    const auto* list = value.get<List*>();
    if (list == nullptr || !list->has_indices()) value.fail_as_not("a list or a string");
    return make_list(slice_items(list->items, start, stop, stride), list->kind);
}

}  // namespace vkserve::jinja
