#include "server/chat/formats/recognize.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "server/chat/output/parser.h"

namespace vkserve::chat {
namespace {

using FormatMaker = Format (*)(Markers&);

/// Llama 3's calls have no marker, and could be a part of anyone's, so it comes last.
constexpr std::array kFormats{hermes, qwen_coder, glm, kimi, mistral, mistral_nemo, gemma, harmony, llama3};

constexpr std::array<std::array<std::string_view, 2>, 6> kReasoningMarkers{{
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
    {"<seed:think>", "</seed:think>"},
    {"<thought>", "</thought>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"◁think▷", "◁/think▷"},
}};

bool reads_sample(FormatMaker make, std::string_view sample) {
    Markers plain;
    const Format format = make(plain);
    auto plan = std::make_shared<Plan>(Plan{.format = &format});
    plan->offer({{"probe", std::make_shared<const Json>(Json::object())}});
    std::vector<TurnPart> parts;
    format.make_parser(plan)->add_text(sample, parts);
    const auto call = std::ranges::find(parts, TurnPart::Kind::kCall, &TurnPart::kind);
    if (parts.end() - call < 2) return false;
    std::erase(call[1].text, ' ');
    return call[1] == TurnPart{TurnPart::Kind::kArguments, R"({"key":"PROBE_1"})"};
}

}  // namespace

Format recognize_format(std::string_view source, std::string_view sample_call, const Tokenizer& tokenizer) {
    const auto* found =
        std::ranges::find_if(kFormats, [&](FormatMaker make) { return reads_sample(make, sample_call); });
    Markers markers(tokenizer);
    Format format = found == kFormats.end() ? generic(markers) : (*found)(markers);
    for (const auto& [opening, closing] : kReasoningMarkers) {
        const bool known =
            source.find(opening) != std::string_view::npos || source.find(closing) != std::string_view::npos;
        if (known && format.reasoning.opening.empty()) format.reasoning = {markers.add(opening), markers.add(closing)};
    }
    format.markers = std::move(markers);
    return format;
}

}  // namespace vkserve::chat
