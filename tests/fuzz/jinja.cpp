// Any bytes are refused with an Error, or are a template that renders a conversation to UTF-8.

#include <nlohmann/json.hpp>

#include <cstdlib>

#include "engine/base/utf8.h"
#include "server/chat/jinja/json_values.h"
#include "server/chat/jinja/template.h"

namespace vkserve::jinja {
namespace {

constexpr size_t kSteps = 50'000;  // the whole budget would take minutes under the sanitizers

constexpr std::string_view kVariables = R"({
    "messages": [{"role": "user", "content": " Hi, ٣ é\n"},
                 {"role": "assistant", "content": null, "tool_calls": [{"name": "f", "arguments": {"a": [1, 2.5]}}]}],
    "word": "Grüße東🙂", "numbers": [3, 1, 2, 1], "huge": 18446744073709551615, "n": -7,
    "values": [null, true, 0, 2.5, "", "a", [], [1], {}, {"a": 1}], "data": {"name": "é", "nested": {"list": [1, {}]}},
    "people": [{"name": "bob", "age": 30, "pet": {"name": "Rex"}}, {"name": "Al", "age": 9}]})";

void render(std::string_view source) {
    static const Json variables = parse_json(kVariables, "the variables");
    const Template parsed(source);
    Heap heap;
    heap.spend(kMaxSteps - kSteps);
    const Text text = parsed.render(from_json(variables, Origin::kRequest).dict());
    if (valid_utf8_prefix(text.view()) != text.view().size()) std::abort();
}

}  // namespace
}  // namespace vkserve::jinja

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view source(reinterpret_cast<const char*>(data), size);
    try {
        vkserve::jinja::render(source);
    } catch (const vkserve::Error&) {
        return 0;
    }
    return 0;
}
