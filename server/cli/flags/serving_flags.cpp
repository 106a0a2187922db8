// The flags of `serve`. `run` shares those for sampling and chat.

#include <nlohmann/json.hpp>

#include "engine/base/json.h"
#include "engine/base/strings.h"
#include "engine/files/text_file.h"
#include "server/api/read/settings.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {
namespace {

constexpr double kMostSeconds = 1e6;

std::chrono::milliseconds to_duration(double seconds) {
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

Reader mebibytes_into(size_t& bytes) {
    return [&bytes](const std::string& text) { bytes = to_number<size_t>(text, 1, 1 << 20) << 20; };
}

Reader keys_into(std::vector<std::string>& keys) {
    return [&keys](const std::string& list) {
        const std::vector<std::string_view> more = split_trimmed(list, ',');
        if (more.empty()) fail("holds no key");
        keys.insert(keys.end(), more.begin(), more.end());
    };
}

Reader key_file_into(std::vector<std::string>& keys) {
    return [&keys](const std::string& path) {
        const std::string text = read_text_file(path);
        const size_t before = keys.size();
        for (const std::string_view line : split_trimmed(text, '\n')) {
            if (!line.starts_with('#')) keys.emplace_back(line);
        }
        if (keys.size() == before) fail("{}: it holds no key", printable(path, 1024));
    };
}

Reader json_object_into(std::string& setting) {
    return [&setting](const std::string& text) {
        if (!text.empty() && !parse_json(text, "takes a JSON object; its value").is_object()) {
            fail("takes a JSON object");
        }
        setting = text;
    };
}

Reader stop_into(std::vector<std::string>& stops) {
    return [&stops](const std::string& text) {
        if (text.size() > api::kMaxStopBytes || stops.size() == api::kMaxStopStrings) {
            fail("takes at most {} texts of at most {} bytes", api::kMaxStopStrings, api::kMaxStopBytes);
        }
        if (!text.empty()) stops.push_back(text);
    };
}

}  // namespace

Flags sampling_flags(Options& options) {
    api::Settings& defaults = options.backend.defaults;
    Sampling& sampling = defaults.sampling;
    return {
        {"-c --ctx-size", "LLAMA_ARG_CTX_SIZE", "N", "Tokens in the KV cache, which all requests share",
         count_into(options.backend.load.context)},
        {"-n --predict --n-predict", "LLAMA_ARG_N_PREDICT", "N", "Most tokens in an answer; -1: no limit",
         limit_into(defaults.max_tokens)},
        {"-s --seed", "", "N", "The seed for sampling; -1: random",
         [&defaults](const std::string& text) {
             const auto seed = to_number<int64_t>(text, -1, std::numeric_limits<int64_t>::max());
             defaults.seed = api::fixed_seed(static_cast<uint64_t>(seed));
         }},
        {"--temperature --temp", "", "X", "0: greedy", number_into(sampling.temperature, api::kTemperatures)},
        {"--top-k", "LLAMA_ARG_TOP_K", "N", "Top-k sampling; 0: off", count_into(sampling.top_k)},
        {"--top-p", "", "X", "Top-p sampling; 1: off", number_into(sampling.top_p, api::kProbabilities)},
        {"--min-p", "", "X", "Min-p sampling; 0: off", number_into(sampling.min_p, api::kProbabilities)},
        {"--repeat-penalty", "", "X", "Penalty for recent tokens; 1: off",
         number_into(sampling.repeat_penalty, api::kRepeatPenalties)},
        {"--presence-penalty", "", "X", "Taken once from the logit of a recent token",
         number_into(sampling.presence_penalty, api::kAdditivePenalties)},
        {"--frequency-penalty", "", "X", "Taken for each time that it occurs",
         number_into(sampling.frequency_penalty, api::kAdditivePenalties)},
        {"--repeat-last-n", "", "N", "How many tokens count as recent; -1: all of -c",
         [&options, &sampling](const std::string& text) {
             const auto tokens = to_number<int32_t>(text, -1, kMaxPenaltyWindow);
             options.penalises_whole_context = tokens < 0;
             sampling.penalty_window = tokens < 0 ? kMaxPenaltyWindow : tokens;
         }},
        {"-r --reverse-prompt", "", "TEXT", "End an answer at this text; may be repeated", stop_into(defaults.stop)},
        {"-e --escape", "", "", R"(Read \n, \r, \t, \', \" and \\ in those texts as escapes; default: on)", to_switch,
         "--no-escape"},
        {"--ignore-eos", "", "", "Never draw a token that ends the answer", switch_into(defaults.ignore_eos)},
        {"--cache-prompt", "LLAMA_ARG_CACHE_PROMPT", "", "Reuse what earlier prompts left in the KV cache; default: on",
         switch_into(defaults.cache_prompt), "--no-cache-prompt"},
    };
}

Flags chat_flags(Options& options) {
    api::BackendOptions& backend = options.backend;
    api::ChatDefaults& chat = backend.chat;
    return {
        {.names = "--chat-template-file",
         .variable = "LLAMA_ARG_CHAT_TEMPLATE_FILE",
         .value = "PATH",
         .help = "Jinja, in place of the model's",
         .read = [&backend](const std::string& text) { backend.chat_template_file = text; },
         .overrules = "--chat-template"},
        {.names = "--chat-template",
         .variable = "LLAMA_ARG_CHAT_TEMPLATE",
         .value = "JINJA",
         .help = "The same as text, or a name such as chatml",
         .read = text_into(backend.chat_template),
         .overrules = "--chat-template-file"},
        {"--chat-template-kwargs", "LLAMA_CHAT_TEMPLATE_KWARGS", "JSON", "An object of variables for the template",
         json_object_into(chat.template_variables)},
        {"-rea --reasoning", "LLAMA_ARG_REASONING", "[on|off|auto]", "Whether the model reasons before it answers",
         [&chat](const std::string& text) {
             chat.reasoning = text == "auto" || text == "-1" ? std::nullopt : std::optional(to_switch(text));
         }},
        {"--reasoning-format", "LLAMA_ARG_THINK", "FORMAT",
         "deepseek or auto: apart from the content; none: in it; deepseek-legacy: both",
         choice_into(chat.reasoning_format, {{"auto", ReasoningFormat::kApart},
                                             {"deepseek", ReasoningFormat::kApart},
                                             {"deepseek-legacy", ReasoningFormat::kBoth},
                                             {"none", ReasoningFormat::kInline}})},
        {"--reasoning-budget", "LLAMA_ARG_THINK_BUDGET", "N", "Most tokens of reasoning; -1: no limit",
         limit_into(chat.reasoning_budget)},
        {"--prefill-assistant", "LLAMA_ARG_PREFILL_ASSISTANT", "", "Continue a final assistant message; default: on",
         switch_into(chat.prefills_assistant), "--no-prefill-assistant"},
    };
}

Flags server_flags(Options& options) {
    http::ServerOptions& http = options.http;
    api::BackendOptions& backend = options.backend;
    return {
        {"--host", "LLAMA_ARG_HOST", "ADDRESS", "The address to listen on; default: " + http.host,
         [&http](const std::string& text) {
             if (text.empty() || text.ends_with(".sock")) fail("takes an IP address or a name, such as 0.0.0.0");
             http.host = text;
         }},
        {"--port", "LLAMA_ARG_PORT", "N", fmt::format("0: any free one; default: {}", http.port),
         [&http](const std::string& text) { http.port = to_number<uint16_t>(text, 0, 65535); }},
        {.names = "--api-key",
         .variable = "LLAMA_API_KEY",
         .value = "KEYS",
         .help = "Comma-separated keys, one of which a request must bring",
         .read = keys_into(http.api_keys),
         .is_secret = true},
        {"--api-key-file", "LLAMA_ARG_API_KEY_FILE", "PATH", "More keys, one on each line",
         key_file_into(http.api_keys)},
        {"-a --alias", "LLAMA_ARG_ALIAS", "NAME", "The model's name in the API",
         [&backend](const std::string& list) { backend.alias = trimmed(list.substr(0, list.find(','))); }},
        {"-np --parallel", "LLAMA_ARG_N_PARALLEL", "N", "Most requests that run at once",
         count_into(backend.load.sequences)},
        {"--metrics", "LLAMA_ARG_ENDPOINT_METRICS", "", "Serve /metrics, for Prometheus",
         switch_into(backend.shows_metrics)},
        {"--slots", "LLAMA_ARG_ENDPOINT_SLOTS", "", "Serve /slots and /load; default: on",
         switch_into(backend.shows_slots), "--no-slots"},
        {.names = "--webui",
         .variable = "LLAMA_ARG_WEBUI",
         .help = "Serve the chat page at /; default: on",
         .read = switch_into(options.shows_page),
         .negations = "--no-webui",
         .overrules = "--ui"},
        {.names = "--ui",
         .variable = "LLAMA_ARG_UI",
         .help = "The same as --webui",
         .read = switch_into(options.shows_page),
         .negations = "--no-ui",
         .overrules = "--webui"},
        {"--embedding --embeddings", "LLAMA_ARG_EMBEDDINGS", "", "Serve /v1/embeddings",
         switch_into(backend.serves_embeddings)},
        {"--pooling", "LLAMA_ARG_POOLING", "KIND",
         "How tokens become an embedding: none, mean, cls or last; rank is --reranking",
         [&backend](const std::string& text) {
             constexpr std::array kKinds{Pooling::kNone, Pooling::kMean, Pooling::kFirst, Pooling::kLast,
                                         Pooling::kFirst};
             backend.pooling = kKinds.at(to_choice(text, {"none", "mean", "cls", "last", "rank"}));
             backend.needs_ranker |= text == "rank";
         }},
        {"--rerank --reranking", "LLAMA_ARG_RERANKING", "", "Fail unless the model can serve /v1/rerank",
         [&backend](const std::string& text) { backend.needs_ranker |= to_switch(text); }},
    };
}

Flags limit_flags(Options& options) {
    http::Limits& limits = options.http.limits;
    uint32_t& queued = options.backend.engine.max_queued;
    return {
        {"-to --timeout", "LLAMA_ARG_TIMEOUT", "SECONDS",
         fmt::format("For a client to send a whole request, to read on, or to stay idle; default: {}",
                     limits.timeout.count() / 1000),
         [&limits](const std::string& text) {
             const auto seconds = to_number<double>(text, -1, kMostCount);
             limits.timeout = to_duration(seconds > 0 ? std::min(seconds, kMostSeconds) : kMostSeconds);
         }},
        {"--drain-timeout", "VKSERVE_DRAIN_TIMEOUT", "SECONDS",
         fmt::format("For requests to finish after SIGTERM; default: {}", options.time_to_drain.count() / 1000),
         [&options](const std::string& text) {
             options.time_to_drain = to_duration(to_number<double>(text, 0, kMostSeconds));
         }},
        {"--max-queued", "VKSERVE_MAX_QUEUED", "N", fmt::format("Requests that may wait; default: {}", queued),
         [&queued](const std::string& text) { queued = to_number<uint32_t>(text, 0, 1'000'000); }},
        {"--max-connections", "VKSERVE_MAX_CONNECTIONS", "N",
         fmt::format("Connections that are served at once; default: {}", limits.connections),
         [&limits](const std::string& text) { limits.connections = to_number<size_t>(text, 1, 1'000'000); }},
        {"--max-body-size", "VKSERVE_MAX_BODY_SIZE", "MIB",
         fmt::format("Of one request; default: {}", limits.body_bytes >> 20), mebibytes_into(limits.body_bytes)},
        {"--max-body-memory", "VKSERVE_MAX_BODY_MEMORY", "MIB",
         fmt::format("For all the bodies that are being received; default: {}", limits.all_bodies_bytes >> 20),
         mebibytes_into(limits.all_bodies_bytes)},
    };
}

}  // namespace vkserve::cli
