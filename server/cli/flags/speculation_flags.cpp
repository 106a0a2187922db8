// The flags of speculative decoding, under llama-server's names. None can change an answer, so a setting that is known
// there and not here is a warning.

#include <algorithm>

#include "engine/base/strings.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {
namespace {

Reader clamped_into(uint32_t& setting, uint32_t least, uint32_t most) {
    return [&setting, least, most](const std::string& text) {
        setting = std::clamp<int64_t>(to_number<int32_t>(text, -1, kMostCount), least, most);
    };
}

void read_types(const std::string& text, Options& options) {
    runtime::LoadOptions& load = options.backend.load;
    for (const std::string_view type : split_trimmed(text, ',')) {
        if (type.starts_with("ngram")) {
            load.speculation.looks_up = true;
        } else if (type == "draft-mtp") {
            load.weights.predicts = true;
        } else if (type == "draft-simple") {
            options.expects_draft = true;
        } else if (type != "none") {
            options.warnings.push_back(
                fmt::format("--spec-type {} has no effect: the types here are ngram-simple, draft-simple and draft-mtp",
                            printable(type)));
        }
    }
}

}  // namespace

Flags speculation_flags(Options& options) {
    runtime::LoadOptions& load = options.backend.load;
    speculate::Options& speculation = load.speculation;
    return {
        {.names = "--spec-type",
         .variable = "LLAMA_ARG_SPEC_TYPE",
         .value = "TYPE,...",
         .help = "Guess tokens by ngram-simple, draft-simple or draft-mtp; default: none",
         .read = [&options](const std::string& text) { read_types(text, options); },
         .is_one_list = true},
        {"--spec-default", "", "", "The same as --spec-type ngram-simple",
         [&speculation](const std::string& text) { speculation.looks_up |= to_switch(text); }},
        {.names = "-md --model-draft --spec-draft-model",
         .variable = "LLAMA_ARG_SPEC_DRAFT_MODEL",
         .value = "PATH",
         .help = "A small model with the same tokens, to guess with",
         .read = [&load](const std::string& text) { load.weights.draft = text; },
         .overrules = "--spec-draft-hf"},
        {.names = "-hfd -hfrd --hf-repo-draft --spec-draft-hf",
         .variable = "LLAMA_ARG_SPEC_DRAFT_HF_REPO",
         .value = "REPO[:QUANT]",
         .help = "Download that model from Hugging Face",
         .read = text_into(options.draft_repository),
         .overrules = "--spec-draft-model"},
        {"-devd --device-draft --spec-draft-device", "", "NAME",
         "The GPU for that model, or none; default: the main one",
         [&load](const std::string& text) { load.draft_device = text.substr(0, text.find(',')); }},
        {"-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl", "LLAMA_ARG_N_GPU_LAYERS_DRAFT", "N",
         "0 keeps that model on the CPU; it is never split",
         [&load](const std::string& text) { load.offloads_draft = try_number<int32_t>(text) != 0; }},
        {"--spec-draft-n-max", "LLAMA_ARG_SPEC_DRAFT_N_MAX", "N",
         "Most tokens in a draft of that model or of draft-mtp; default: 16",
         clamped_into(speculation.most_computed, 0, speculate::kMostDraftTokens)},
        {"--spec-ngram-mod-n-max --spec-ngram-map-k-size-m --spec-ngram-map-k4v-size-m --spec-ngram-simple-size-m", "",
         "N", "Most tokens in a draft from the request's text; default: 48",
         clamped_into(speculation.most_copied, 0, speculate::kMostDraftTokens)},
        {"--spec-ngram-mod-n-match --spec-ngram-map-k-size-n --spec-ngram-map-k4v-size-n --spec-ngram-simple-size-n",
         "", "N", "Fewest tokens that must match there; default: 2",
         clamped_into(speculation.least_match, speculate::kShortestMatch, speculate::kLongestMatch)},
        {"--spec-fixed", "VKSERVE_SPEC_FIXED", "", "Always draft the most tokens, whatever that costs; for measuring",
         switch_into(speculation.is_fixed)},
    };
}

}  // namespace vkserve::cli
