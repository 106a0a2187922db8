// Any output, in any format, gives well-formed parts that do not depend on how it is cut. The first byte picks the
// format and the second the rules. After that, bytes from 0x80 on that are no part of a character stand for control
// tokens.

#include <nlohmann/json.hpp>

#include <array>
#include <cstdint>
#include <cstdlib>

#include "engine/base/utf8.h"
#include "server/chat/output/parser.h"
#include "server/chat/turn.h"
#include "tests/server/chat/toy_turns.h"

namespace vkserve::chat {
namespace {

constexpr std::array kFormats{hermes, qwen_coder, glm, kimi, mistral, mistral_nemo, gemma, harmony, llama3};

constexpr std::string_view kParameters = R"({"type": "object", "properties": {
    "s": {"type": "string"}, "n": {"type": "integer"}, "o": {"type": "object"}, "loop": {"$ref": "#/properties/loop"},
    "e": {"enum": ["a", 1, true]}, "m": {"anyOf": [{"type": "string"}, {"type": ["null", "array"]}]}}})";

const std::vector<std::string>& controls() {
    static const std::vector<std::string> spellings{"<think>",      "</think>",    "<tool_call>", "</tool_call>",
                                                    "[TOOL_CALLS]", "[ARGS]",      "<|\"|>",      "<|tool_call>",
                                                    "<tool_call|>", "<|channel>",  "<channel|>",  "<|start|>",
                                                    "<|channel|>",  "<|message|>", "<|end|>",     "<|python_tag|>"};
    return spellings;
}

/// Hands over one character at a time, or as much as it can.
TurnSum parse(const std::shared_ptr<const Plan>& plan, std::string_view output, bool whole) {
    const std::unique_ptr<Parser> parser = plan->format->make_parser(plan);
    std::vector<TurnPart> parts;
    while (!output.empty()) {
        const size_t size = whole ? valid_utf8_prefix(output) : utf8_character_size(output);
        if (size > 0) {
            parser->add_text(output.substr(0, size), parts);
        } else {
            parser->add_control(controls()[static_cast<unsigned char>(output[0]) % controls().size()], parts);
        }
        output.remove_prefix(std::max<size_t>(size, 1));
    }
    parser->finish(parts);
    for (const TurnPart& part : parts) {
        if (part.text.empty() || valid_utf8_prefix(part.text) != part.text.size()) std::abort();
    }
    return TurnSum(parts);
}

void check(size_t format_number, unsigned rules, std::string_view output) {
    static const Tokenizer tokenizer = toy_tokenizer(controls(), {});
    static const auto parameters = std::make_shared<const Json>(parse_json(kParameters, "the parameters"));
    Markers markers = (rules & 1U) != 0 ? Markers(tokenizer) : Markers();
    Format format = kFormats[format_number % kFormats.size()](markers);
    if (format.reasoning.opening.empty()) format.reasoning = {markers.add("<think>"), markers.add("</think>")};
    format.markers = markers;

    auto plan = std::make_shared<Plan>(Plan{.format = &format,
                                            .start = static_cast<Start>(rules >> 1U & 3U),
                                            .choice = static_cast<ToolChoice>((rules >> 3U) % 3),
                                            .has_answer_schema = (rules & 128U) != 0,
                                            .reasoning_format = static_cast<ReasoningFormat>((rules >> 5U) % 3)});
    plan->offer({{"f", parameters}, {"f2", parameters}});
    if (parse(plan, output, true) != parse(plan, output, false)) std::abort();
}

}  // namespace
}  // namespace vkserve::chat

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size >= 2) vkserve::chat::check(data[0], data[1], {reinterpret_cast<const char*>(data + 2), size - 2});
    return 0;
}
