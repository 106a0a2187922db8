#pragma once

#include <cstdint>
#include <vector>

#include "server/chat/jinja/scope.h"
#include "server/chat/jinja/syntax.h"

namespace vkserve::jinja {

/// The state of one rendering. interpreter.cpp runs statements, evaluate.cpp expressions and loop.cpp loops.
class Interpreter {
public:
    explicit Interpreter(const Dict& globals) : globals_(globals) {}

    Text render(const Body& body);

    /// Where the work has got to, for messages.
    [[nodiscard]] uint32_t line() const { return line_; }

private:
    class Closure;
    class Loop;

    /// Makes a new scope the current one, for as long as it lives.
    class Frame {
    public:
        Frame(Interpreter& interpreter, Scope* parent);
        Frame(const Frame&) = delete;
        Frame& operator=(const Frame&) = delete;
        ~Frame();

    private:
        Interpreter& interpreter_;
        Scope* outer_;
    };

    /// Returns what `write` adds to the output, and leaves the output as it was.
    template <typename Write>
    Text divert(Write write) {
        const Text outer = std::exchange(output_, {});
        write();
        return std::exchange(output_, outer);
    }

    Flow run(const Body& body);
    Flow run(const Print& print);
    Flow run(const If& statement);
    Flow run(const For& loop);
    Flow run(const Set& set);
    Flow run(const Capture& capture);
    Flow run(const With& with);
    Flow run(const Macro& macro);
    Flow run(const CallBlock& block);
    static Flow run(Flow flow) { return flow; }

    Flow run_loop(const For& loop, const Value& items, Scope* scope, size_t depth);
    Text call_macro(const Macro& macro, Scope* scope, const Arguments& arguments);
    void bind_parameters(const Macro& macro, const Arguments& arguments);
    void assign(const Expression& target, const Value& value);

    Value evaluate(const Expression& expression);
    Value evaluate_operator(const Expression& expression);
    Value evaluate_collection(const Expression& expression);
    Value evaluate_comparisons(const Expression& expression);
    Value evaluate_builtin(const Expression& expression);
    Value evaluate_call(const Expression& call, Object* caller = nullptr);
    Arguments evaluate_arguments(const Expression& call);
    [[nodiscard]] Value look_up(std::string_view name) const;

    const Dict& globals_;
    Scope* scope_ = nullptr;
    std::vector<Scope*> spare_scopes_;  // so that a turn of a loop takes no memory
    Text output_;
    Text block_text_;
    uint32_t line_ = 1;
};

}  // namespace vkserve::jinja
