// The interpreter's expressions. line_ is set once the operands are known, since evaluating them moves it.

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/interpreter.h"

namespace vkserve::jinja {

using Kind = Expression::Kind;

Value Interpreter::evaluate(const Expression& expression) {
    const Descent descent;
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.kind) {
        case Kind::kConstant:
            return expression.constant;
        case Kind::kString:
            return Text(expression.text);
        case Kind::kBlockText:
            return block_text_;
        case Kind::kName:
            return look_up(expression.text);
        case Kind::kList:
        case Kind::kTuple:
        case Kind::kDict:
            return evaluate_collection(expression);
        case Kind::kAttribute:
        case Kind::kItem:
        case Kind::kSlice:
        case Kind::kBinary:
            return evaluate_operator(expression);
        case Kind::kNot:
            return !evaluate(operands[0]).is_true();
        case Kind::kAnd:
        case Kind::kOr: {
            const Value left = evaluate(operands[0]);
            return left.is_true() == (expression.kind == Kind::kOr) ? left : evaluate(operands[1]);
        }
        case Kind::kComparisons:
            return evaluate_comparisons(expression);
        case Kind::kConditional:
            return evaluate(operands[evaluate(operands[0]).is_true() ? 1 : 2]);
        case Kind::kCall:
            return evaluate_call(expression);
        case Kind::kFilter:
        case Kind::kTest:
            return evaluate_builtin(expression);
        case Kind::kKeyword:
        case Kind::kSpread:
        case Kind::kSpreadNamed:
            break;
    }
    return evaluate(operands[0]);  // an argument's value
}

Value Interpreter::look_up(std::string_view name) const {
    if (const Value* local = scope_->find(name)) return *local;
    if (const Value* global = globals_.find(Text(name))) return *global;
    if (const Builtin function = find_global(name)) return make_function(function);
    return Undefined{name};
}

Value Interpreter::evaluate_operator(const Expression& expression) {
    std::array<Value, 4> values;
    for (size_t i = 0; i < expression.operands.size(); ++i) values[i] = evaluate(expression.operands[i]);
    line_ = expression.line;
    if (expression.kind == Kind::kAttribute) return get_attribute(values[0], expression.text);
    if (expression.kind == Kind::kItem) return get_item(values[0], values[1]);
    if (expression.kind == Kind::kSlice) return get_slice(values[0], values[1], values[2], values[3]);
    return expression.binary(values[0], values[1]);
}

Value Interpreter::evaluate_collection(const Expression& expression) {
    const std::vector<Expression>& operands = expression.operands;
    if (expression.kind == Kind::kDict) {
        auto* dict = make<Dict>();
        for (size_t i = 0; i < operands.size(); i += 2) {
            const Value key = evaluate(operands[i]);
            dict->set(key, evaluate(operands[i + 1]));
        }
        return dict;
    }
    Items items;
    for (const Expression& operand : operands) items.push_back(evaluate(operand));
    return expression.kind == Kind::kTuple ? make_tuple(items) : make_list(items);
}

Value Interpreter::evaluate_comparisons(const Expression& expression) {
    Value left = evaluate(expression.operands[0]);
    for (const Expression& comparison : std::span(expression.operands).subspan(1)) {
        const Value right = evaluate(comparison.operands[0]);
        line_ = comparison.line;
        if (!comparison.binary(left, right).is_true()) return false;
        left = right;
    }
    return true;
}

Arguments Interpreter::evaluate_arguments(const Expression& call) {
    const Descent descent;
    Arguments arguments;
    for (const Expression& argument : std::span(call.operands).subspan(1)) {
        const Value value = evaluate(argument);
        if (argument.kind == Kind::kKeyword) {
            arguments.named.emplace_back(Text(argument.text), value);
        } else if (argument.kind == Kind::kSpread) {
            const Items items = iterate(value);
            arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
        } else if (argument.kind == Kind::kSpreadNamed) {
            for (const auto& [key, each] : value.dict().entries()) arguments.named.emplace_back(key.text(), each);
        } else {
            arguments.positional.push_back(value);
        }
        if (arguments.positional.size() + arguments.named.size() > kMaxArguments) {
            fail("a call has more than {} arguments", kMaxArguments);
        }
    }
    spend(arguments.positional.size() + arguments.named.size());
    line_ = call.line;
    return arguments;
}

Value Interpreter::evaluate_builtin(const Expression& expression) {
    const Value subject = evaluate(expression.operands[0]);
    const Arguments arguments = evaluate_arguments(expression);
    if (expression.builtin == nullptr) {
        fail("there is no {} named '{}'", expression.kind == Kind::kTest ? "test" : "filter",
             printable(expression.text));
    }
    return expression.builtin(subject, arguments);
}

Value Interpreter::evaluate_call(const Expression& call, Object* caller) {
    const Value function = evaluate(call.operands[0]);
    Arguments arguments = evaluate_arguments(call);
    if (caller != nullptr) arguments.named.emplace_back(Text("caller"), caller);
    if (!function.is<Object*>()) function.fail_as_not("a function");
    const Value result = function.get<Object*>()->call(arguments);
    line_ = call.line;
    return result;
}

}  // namespace vkserve::jinja
