// The statement `for`, and its variable `loop`.

#include <limits>
#include <optional>

#include "engine/base/error.h"
#include "server/chat/jinja/interpreter.h"

namespace vkserve::jinja {

class Interpreter::Loop final : public Object {
public:
    Loop(Interpreter& interpreter, const For& syntax, Items items, Scope* scope, size_t depth)
        : interpreter_(interpreter), syntax_(syntax), scope_(scope), depth_(depth) {
        (syntax.filter ? untested_ : items_) = items;
        if (syntax.filter || syntax.recursive) scope->capture();
    }

    /// False if there is no such turn.
    bool move_to(size_t index) {
        if (!has(index)) return false;
        index_ = index;
        return true;
    }

    [[nodiscard]] Value item() const { return items_[index_]; }

    [[nodiscard]] std::string_view type_name() const override { return "loop"; }
    [[nodiscard]] bool is_callable() const override { return true; }

    Value attribute(std::string_view name) override {
        if (name == "index0") return index_;
        if (name == "index") return index_ + 1;
        if (name == "first") return index_ == 0;
        if (name == "last") return !has(index_ + 1);
        if (name == "length") return count();
        if (name == "revindex0") return count() - index_ - 1;
        if (name == "revindex") return count() - index_;
        if (name == "previtem" && index_ > 0) return items_[index_ - 1];
        if (name == "nextitem" && has(index_ + 1)) return items_[index_ + 1];
        if (name == "depth0") return depth_;
        if (name == "depth") return depth_ + 1;
        if (name == "cycle") return make_function(cycle, this);
        if (name == "changed") return make_function(changed, this);
        return Undefined{name};
    }

    Value call(const Arguments& arguments) override {
        if (!syntax_.recursive) fail("only a loop marked 'recursive' can be called");
        const Value items = *arguments.bind("iterable")[0];
        return interpreter_.divert([&] { interpreter_.run_loop(syntax_, items, scope_, depth_ + 1); });
    }

private:
    /// The filter runs as late as it can, as in Jinja: it may read a namespace that the body changes.
    bool has(size_t index) {
        while (items_.size() <= index && !untested_.empty()) {
            const Descent descent;
            const Frame frame(interpreter_, scope_);
            const Value candidate = untested_[0];
            untested_ = untested_.slice(1, untested_.size());
            interpreter_.assign(syntax_.target, candidate);
            if (interpreter_.evaluate(*syntax_.filter).is_true()) items_.push_back(candidate);
        }
        return index < items_.size();
    }

    size_t count() {
        has(std::numeric_limits<size_t>::max());
        return items_.size();
    }

    static Loop& of(const Value& self) { return *static_cast<Loop*>(self.get<Object*>()); }

    static Value cycle(const Value& self, const Arguments& arguments) {
        if (arguments.positional.empty()) fail("there is nothing to cycle through");
        return arguments.positional[of(self).index_ % arguments.positional.size()];
    }

    static Value changed(const Value& self, const Arguments& arguments) {
        const Value values = make_tuple(arguments.positional_items());
        return !equals(values, std::exchange(of(self).last_seen_, values));
    }

    Interpreter& interpreter_;
    const For& syntax_;
    Scope* scope_;  // the one around the loop
    size_t depth_;
    Items items_;
    Items untested_;
    size_t index_ = 0;
    Value last_seen_;  // by `changed`
};

Flow Interpreter::run(const For& loop) { return run_loop(loop, evaluate(loop.items), scope_, 0); }

Flow Interpreter::run_loop(const For& loop, const Value& items, Scope* scope, size_t depth) {
    auto* state = make<Loop>(*this, loop, iterate(items), scope, depth);
    bool finished_a_turn = false;  // in Jinja, a turn that ends in break or continue does not rule out the else
    for (size_t index = 0; state->move_to(index); ++index) {
        const Frame frame(*this, scope);
        scope_->set("loop", state);
        assign(loop.target, state->item());
        const Flow flow = run(loop.body);
        if (flow == Flow::kBreak) break;
        finished_a_turn = finished_a_turn || flow == Flow::kOnward;
    }
    if (finished_a_turn) return Flow::kOnward;
    const Frame frame(*this, scope);
    return run(loop.otherwise);
}

}  // namespace vkserve::jinja
