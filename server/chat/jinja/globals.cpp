// The functions that every template can call: Jinja's own, and the two that transformers adds.

#include <ctime>
#include <string>
#include <vector>

#include "engine/base/calendar.h"
#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/builtins.h"
#include "server/chat/jinja/printing.h"
#include "server/chat/jinja/template.h"

namespace vkserve::jinja {
namespace {

constexpr size_t kMaxRaisedBytes = 1000;
constexpr size_t kMaxTimeBytes = 1024;
constexpr int64_t kSharedIndices = 16384;

class Namespace final : public Object {
public:
    explicit Namespace(const Arguments& arguments) { update(attributes_, arguments); }

    [[nodiscard]] std::string_view type_name() const override { return "namespace"; }
    void set_attribute(std::string_view name, const Value& value) override { attributes_.set(Text(name), value); }

    Value attribute(std::string_view name) override {
        const Value* found = attributes_.find(Text(name));
        return found != nullptr ? *found : Undefined{name};
    }

private:
    Dict attributes_;
};

/// Gives nothing when it is first called, and the separator from then on.
class Joiner final : public Object {
public:
    explicit Joiner(const Value& separator) : separator_(separator) {}

    [[nodiscard]] std::string_view type_name() const override { return "joiner"; }
    [[nodiscard]] bool is_callable() const override { return true; }

    Value call(const Arguments& arguments) override {
        arguments.bind();
        return std::exchange(used_, true) ? separator_ : Text();
    }

private:
    Value separator_;
    bool used_ = false;
};

Value make_namespace(const Value& /*self*/, const Arguments& arguments) { return make<Namespace>(arguments); }

Value make_joiner(const Value& /*self*/, const Arguments& arguments) {
    const auto [separator] = arguments.bind("sep");
    return make<Joiner>(separator.value_or(Text(", ")));
}

Value make_dict(const Value& /*self*/, const Arguments& arguments) {
    auto* dict = make<Dict>();
    update(*dict, arguments);
    return dict;
}

/// The integers from 0 up to kSharedIndices - 1, and down again. Some templates make a range over the conversation for
/// each message, which would take quadratic memory if those were not slices of this.
Items shared_indices() {
    static const std::vector<Value> indices = [] {
        std::vector<Value> values(2 * kSharedIndices);
        for (int64_t i = 0; i < kSharedIndices; ++i) values[i] = values[values.size() - 1 - i] = i;
        return values;
    }();
    return Items::borrow(indices);
}

Value make_range(const Value& /*self*/, const Arguments& arguments) {
    const auto [first, second, third] = arguments.bind("start", "stop", "step");
    const bool has_start = second.value != nullptr;
    const int64_t start = has_start ? first->integer() : 0;
    const int64_t stop = has_start ? second->integer() : first->integer();
    const int64_t step = third.integer_or(1);
    if (step == 0) fail("a range's step is zero");
    if (step == 1 && 0 <= start && start <= stop && stop <= kSharedIndices) {
        return make_list(shared_indices().slice(start, stop));
    }
    if (step == -1 && -1 <= stop && stop <= start && start < kSharedIndices) {
        return make_list(shared_indices().slice(2 * kSharedIndices - 1 - start, 2 * kSharedIndices - 1 - stop));
    }
    Items numbers;
    for (int64_t number = start; step > 0 ? number < stop : number > stop;) {
        numbers.push_back(number);
        if (__builtin_add_overflow(number, step, &number)) break;
    }
    return make_list(numbers);
}

Value raise_exception(const Value& /*self*/, const Arguments& arguments) {
    const auto [message] = arguments.bind("message");
    throw Raised(printable(to_text(*message).view(), kMaxRaisedBytes));
}

Value strftime_now(const Value& /*self*/, const Arguments& arguments) {
    const auto [format] = arguments.bind("format");
    const Text pattern = format->text();
    const std::tm now = prompt_time();
    std::string text(kMaxTimeBytes, '\0');
    text.resize(std::strftime(text.data(), text.size(), std::string(pattern.view()).c_str(), &now));
    if (text.empty() && !pattern.empty()) fail("a formatted time is longer than {} bytes", kMaxTimeBytes);
    return Text::copy_of(text, pattern.origin());
}

constexpr NamedBuiltin kGlobals[] = {
    {"dict", make_dict},   {"joiner", make_joiner},        {"namespace", make_namespace},
    {"range", make_range}, {"strftime_now", strftime_now}, {"raise_exception", raise_exception},
};

}  // namespace

Builtin find_global(std::string_view name) { return find_named<Builtin>(kGlobals, name); }

}  // namespace vkserve::jinja
