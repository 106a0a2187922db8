#include "server/chat/jinja/interpreter.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/printing.h"

namespace vkserve::jinja {

/// A macro, with the scope that it was defined in.
class Interpreter::Closure final : public Object {
public:
    Closure(Interpreter& interpreter, const Macro& macro)
        : interpreter_(interpreter), macro_(macro), scope_(interpreter.scope_) {
        scope_->capture();
    }

    [[nodiscard]] std::string_view type_name() const override { return "macro"; }
    [[nodiscard]] bool is_callable() const override { return true; }
    Value call(const Arguments& arguments) override { return interpreter_.call_macro(macro_, scope_, arguments); }

private:
    Interpreter& interpreter_;
    const Macro& macro_;
    Scope* scope_;
};

Interpreter::Frame::Frame(Interpreter& interpreter, Scope* parent)
    : interpreter_(interpreter), outer_(interpreter.scope_) {
    std::vector<Scope*>& spare = interpreter.spare_scopes_;
    if (spare.empty()) spare.push_back(make<Scope>());
    interpreter.scope_ = spare.back();
    interpreter.scope_->reset(parent);
    spare.pop_back();
}

Interpreter::Frame::~Frame() {
    Scope* scope = std::exchange(interpreter_.scope_, outer_);
    if (!scope->is_captured()) interpreter_.spare_scopes_.push_back(scope);
}

Text Interpreter::render(const Body& body) {
    const Frame frame(*this, nullptr);
    run(body);
    return output_;
}

Flow Interpreter::run(const Body& body) {
    const Descent descent;
    for (const Statement& statement : body) {
        spend(1);
        line_ = statement.line;
        const Flow flow = std::visit([&](const auto& node) { return this->run(node); }, statement.node);
        if (flow != Flow::kOnward) return flow;
    }
    return Flow::kOnward;
}

Flow Interpreter::run(const Print& print) {
    output_ += to_text(evaluate(print.value));
    return Flow::kOnward;
}

Flow Interpreter::run(const If& statement) {
    size_t branch = 0;
    while (branch < statement.conditions.size() && !evaluate(statement.conditions[branch]).is_true()) ++branch;
    return branch < statement.branches.size() ? run(statement.branches[branch]) : Flow::kOnward;
}

Flow Interpreter::run(const Set& set) {
    assign(set.target, evaluate(set.value));
    return Flow::kOnward;
}

Flow Interpreter::run(const Capture& capture) {
    Value value;
    {
        const Frame frame(*this, scope_);
        Flow flow = Flow::kOnward;
        block_text_ = divert([&] { flow = run(capture.body); });
        if (flow != Flow::kOnward) return flow;
        value = evaluate(capture.value);
    }
    if (capture.target) {
        assign(*capture.target, value);
    } else {
        output_ += to_text(value);
    }
    return Flow::kOnward;
}

Flow Interpreter::run(const With& with) {
    Items values;
    for (const Set& binding : with.bindings) values.push_back(evaluate(binding.value));
    const Frame frame(*this, scope_);
    for (size_t i = 0; i < values.size(); ++i) assign(with.bindings[i].target, values[i]);
    return run(with.body);
}

Flow Interpreter::run(const Macro& macro) {
    scope_->set(macro.name, make<Closure>(*this, macro));
    return Flow::kOnward;
}

Flow Interpreter::run(const CallBlock& block) {
    output_ += to_text(evaluate_call(block.call, make<Closure>(*this, block.caller)));
    return Flow::kOnward;
}

Text Interpreter::call_macro(const Macro& macro, Scope* scope, const Arguments& arguments) {
    const Descent descent;
    const Frame frame(*this, scope);
    bind_parameters(macro, arguments);
    return divert([&] { run(macro.body); });
}

void Interpreter::bind_parameters(const Macro& macro, const Arguments& arguments) {
    const auto& parameters = macro.parameters;
    const size_t by_position = std::min(parameters.size(), arguments.positional.size());
    spend(parameters.size() * (1 + arguments.named.size()));

    Items further;
    for (const Value& value : std::span(arguments.positional).subspan(by_position)) further.push_back(value);
    if (macro.takes_varargs) scope_->set("varargs", make_tuple(further));
    if (!macro.takes_varargs && !further.empty())
        fail("'{}' takes at most {} arguments", macro.name, parameters.size());

    Dict* further_named = macro.takes_kwargs ? make<Dict>() : nullptr;
    if (macro.takes_kwargs) scope_->set("kwargs", further_named);
    for (const auto& [name, value] : arguments.named) {
        if (std::ranges::count(std::span(parameters).subspan(by_position), name.view(), &Macro::Parameter::name) > 0)
            continue;
        if (name.view() == "caller") {
            scope_->set("caller", value);
        } else if (further_named != nullptr) {
            further_named->set(name, value);
        } else {
            fail("'{}' takes no further argument '{}'", macro.name, printable(name.view()));
        }
    }

    for (size_t i = 0; i < parameters.size(); ++i) {
        const auto& [name, otherwise] = parameters[i];
        const Value* given = i < by_position ? &arguments.positional[i] : arguments.find(name);
        if (given != nullptr) {
            scope_->set(name, *given);
        } else {
            scope_->set(name, otherwise ? evaluate(*otherwise) : Undefined{name});
        }
    }
}

void Interpreter::assign(const Expression& target, const Value& value) {
    if (target.kind == Expression::Kind::kName) return scope_->set(target.text, value);
    if (target.kind == Expression::Kind::kAttribute) {
        const Value owner = evaluate(target.operands[0]);
        if (!owner.is<Object*>()) owner.fail_as_not("a namespace");
        return owner.get<Object*>()->set_attribute(target.text, value);
    }
    const Items parts = iterate(value);
    if (parts.size() != target.operands.size()) {
        fail("cannot unpack {} values into {} names", parts.size(), target.operands.size());
    }
    spend(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i]);
}

}  // namespace vkserve::jinja
