// The flags that most commands share: the log, which model, and how it is computed.

#include <cstdlib>

#include "engine/base/strings.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {
namespace {

/// An environment may be meant for llama-server, which has more types. So there an unknown one is only a warning.
Flag cache_type_flag(std::string names, std::string variable, std::string_view what, ops::CacheType& setting) {
    return {.names = std::move(names),
            .variable = std::move(variable),
            .value = "TYPE",
            .help = fmt::format("How {} are cached: {}; default: f16", what, fmt::join(ops::kCacheTypeNames, ", ")),
            .read = [&setting](const std::string& text) { setting = ops::parse_cache_type(text); },
            .fallback = "f16"};
}

models::AdapterChoice to_scaled_adapter(std::string_view text) {
    constexpr float kLargestScale = 1000;
    const size_t colon = text.rfind(':');
    if (colon == std::string_view::npos) fail("takes PATH:SCALE, not '{}'", printable(text));
    return {text.substr(0, colon), to_number<float>(text.substr(colon + 1), -kLargestScale, kLargestScale)};
}

}  // namespace

Flags log_flags(Options& options) {
    using log::Verbosity;
    const auto level_if_on = [&options](Verbosity level) {
        return [&options, level](const std::string& text) {
            if (to_switch(text)) options.log.verbosity = level;
        };
    };
    return {
        {"-v --log-verbose --verbose", "", "", "Log more, such as every request's path and status",
         level_if_on(Verbosity::kDebug)},
        {"-lv --log-verbosity --verbosity", "LLAMA_LOG_VERBOSITY", "N",
         "1: log errors; 2: also warnings; 3: the default; 4: as -v",
         [&options](const std::string& text) {
             options.log.verbosity = static_cast<Verbosity>(std::clamp(to_number<int32_t>(text, -1, kMostCount), 1, 4));
         }},
        {"--log-disable", "", "", "Log nothing but errors", level_if_on(Verbosity::kErrors)},
        {"--log-file", "LLAMA_LOG_FILE", "PATH", "Also append the log to this file", path_into(options.log.file)},
        {"--log-format", "VKSERVE_LOG_FORMAT", "text|json", "json: an object on each line, and a line for each request",
         choice_into(options.log.format, {{"text", log::Format::kText}, {"json", log::Format::kJson}})},
    };
}

Flags model_flags(Options& options) {
    ModelSource& model = options.model;
    return {
        {.names = "-m --model",
         .variable = "LLAMA_ARG_MODEL",
         .value = "PATH",
         .help = "A GGUF file or a Hugging Face folder",
         .read = text_into(model.path),
         .overrules = "--hf-repo --hf-file"},
        {.names = "-hf -hfr --hf-repo",
         .variable = "LLAMA_ARG_HF_REPO",
         .value = "REPO[:QUANT]",
         .help = "Download the model from Hugging Face",
         .read = text_into(model.repository),
         .overrules = "--model"},
        {"-hff --hf-file", "LLAMA_ARG_HF_FILE", "FILE", "The repository's file, in place of QUANT",
         text_into(model.file)},

        // Downloads take their settings from Hugging Face's own variables.
        {.names = "-hft --hf-token",
         .value = "TOKEN",
         .help = "For a private or gated repository, in place of $HF_TOKEN",
         .read = [](const std::string& text) { setenv("HF_TOKEN", text.c_str(), 1); },
         .is_secret = true},
        {"--offline", "LLAMA_OFFLINE", "", "Take the model from the cache alone, as with $HF_HUB_OFFLINE",
         [](const std::string& text) {
             if (to_switch(text)) setenv("HF_HUB_OFFLINE", "1", 1);
         }},
    };
}

Flags compute_flags(Options& options) {
    runtime::LoadOptions& load = options.backend.load;
    return {
        {"-b --batch-size", "LLAMA_ARG_BATCH", "N", "Most tokens in one step", count_into(load.batch)},
        {"-ub --ubatch-size", "LLAMA_ARG_UBATCH", "N", "The same; the smaller of the two counts",
         count_into(load.micro_batch)},
        {"-fa --flash-attn", "LLAMA_ARG_FLASH_ATTN", "[on|off|auto]", "Fused attention",
         [&load](const std::string& text) {
             load.flash_attention = text == "auto" || text == "-1" || to_switch(text);
         }},
        cache_type_flag("-ctk --cache-type-k", "LLAMA_ARG_CACHE_TYPE_K", "keys", load.cache_types.keys),
        cache_type_flag("-ctv --cache-type-v", "LLAMA_ARG_CACHE_TYPE_V", "values", load.cache_types.values),
        {"--swa-full", "LLAMA_ARG_SWA_FULL", "",
         "Keep what has left a sliding window, so that any prefix can be reused", switch_into(load.full_windows)},
        {"--quantize", "VKSERVE_QUANTIZE", "q8_0|q4_0", "Round weights that are stored as floats, while loading",
         choice_into(load.weights.quantize, {{"q8_0", &formats::q8_0}, {"q4_0", &formats::q4_0}})},
        {"--lora", "", "PATH,...", "Apply these GGUF adapters",
         [&load](const std::string& text) {
             for (const std::string_view path : split_trimmed(text, ',')) load.weights.adapters.push_back({path});
         }},
        {"--lora-scaled", "", "PATH:SCALE,...", "The same, each times a scale",
         [&load](const std::string& text) {
             for (const std::string_view one : split_trimmed(text, ',')) {
                 load.weights.adapters.push_back(to_scaled_adapter(one));
             }
         }},
        {"--check-results", "", "", "Compare each op with the reference; very slow", switch_into(load.check_results)},
    };
}

}  // namespace vkserve::cli
