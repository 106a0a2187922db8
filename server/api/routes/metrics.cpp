// /metrics, for Prometheus.

#include <fmt/format.h>

#include <functional>
#include <map>

#include "engine/base/host.h"
#include "engine/thermal/governor.h"
#include "server/api/endpoints.h"
#include "server/http/error.h"
#include "server/version/version.h"

namespace vkserve::api {
namespace {

/// Values by their labels, such as `device="Vulkan0"`.
using Series = std::map<std::string, double>;

/// No value here needs escaping.
std::string label(std::string_view name, const auto& value) { return fmt::format(R"({}="{}")", name, value); }

/// Prometheus's text format.
class MetricsText {
public:
    /// A name that ends in _total is a counter's, as for llama-server is one in _max. Any other is a gauge's.
    void add(std::string_view name, double value, std::string_view help) {
        describe(name, name.ends_with("_total") || name.ends_with("_max") ? "counter" : "gauge", help);
        text_ += fmt::format("{} {}\n", name, value);
    }

    void add(std::string_view name, const Histogram& histogram, std::string_view help) {
        describe(name, "histogram", help);
        uint64_t count = 0;
        for (size_t bucket = 0; bucket < histogram.counts.size(); ++bucket) {
            count += histogram.counts[bucket];
            const bool is_last = bucket == Histogram::kBounds.size();
            text_ += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name,
                                 is_last ? "+Inf" : fmt::to_string(Histogram::kBounds[bucket]), count);
        }
        text_ += fmt::format("{0}_sum {1}\n{0}_count {2}\n", name, histogram.sum, count);
    }

    /// A name without any series is left out.
    void add(std::string_view name, const Series& series, std::string_view help) {
        if (!series.empty()) describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
        for (const auto& [labels, value] : series) text_ += fmt::format("{}{{{}}} {}\n", name, labels, value);
    }

    http::Response response() && { return {.body = std::move(text_), .type = "text/plain; version=0.0.4"}; }

private:
    void describe(std::string_view name, std::string_view type, std::string_view help) {
        text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    }

    std::string text_;
};

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

void add_governors(MetricsText& text, const runtime::Deployment& deployment) {
    using State = thermal::Governor::State;
    std::vector<State> states;
    states.reserve(deployment.governors.size());
    for (const auto& governor : deployment.governors) states.push_back(governor->state());
    const auto add = [&](const std::string& name, std::string_view help, const auto& value_of) {
        Series by_device;
        for (const State& state : states) {
            if (const std::optional<double> value = std::invoke(value_of, state))
                by_device[label("device", state.device)] = *value;
        }
        text.add("vkserve:gpu_" + name, by_device, help);
    };
    add("duty_ratio", "The share of the time in which the GPU may work now.", &State::duty);
    add("duty_limit_ratio", "The ceiling of that share.", [](const State& state) { return state.limits.duty; });
    add("busy_seconds_total", "Time from submitting work to its end.", &State::busy_seconds);
    add("paused_seconds_total", "Time in which work waited for the GPU to rest.", &State::paused_seconds);
    add("temperature_celsius", "The latest reading.", [](const State& state) { return state.reading.celsius; });
    add("temperature_limit_celsius", "--max-temp.", [](const State& state) { return state.limits.celsius; });
    add("power_watts", "The latest reading.", [](const State& state) { return state.reading.watts; });
    add("power_limit_watts", "--max-power.", [](const State& state) { return state.limits.watts; });
    add("sensor_failed", "1 while the duty is held down for lack of a reading.", &State::blind);
}

void add_process(MetricsText& text, const Call& call) {
    Series replies;
    for (const auto& [status, count] : call.replies.by_status()) replies[label("status", status)] = count;
    text.add("vkserve:http_responses_total", replies, "Requests by how they ended, without successful GETs.");
    const runtime::Deployment& deployment = call.backend->deployment;
    text.add("vkserve:slots", call.backend->engine.limits().sequences, "Sequences that can run at once.");
    text.add("vkserve:gpu_layers", deployment.plan.gpu_layers(), "Layers on the GPUs, as -ngl counts them.");
    text.add("vkserve:gpu_missing", deployment.gpu_missing.empty() ? 0 : 1, "1 if the CPU stands in for a GPU.");
    text.add("vkserve:build_info", Series{{label("version", version()) + "," + label("commit", commit()), 1}},
             "Always 1.");
    text.add("process_resident_memory_bytes", resident_memory(), "Memory in RAM, mapped model files included.");
}

}  // namespace

http::Response metrics(const Call& call) {
    if (!call.backend->shows_metrics) {
        throw http::ProblemError({.status = 404, .message = "metrics are off: start the server with --metrics"});
    }
    const Engine::Counters now = call.backend->engine.counters();
    const uint64_t computed = now.prompt_tokens - now.cached_tokens;
    MetricsText text;
    text.add("llamacpp:prompt_tokens_total", computed, "Prompt tokens that were not cached.");
    text.add("llamacpp:prompt_seconds_total", now.prompt_seconds, "Time that finished sequences spent on prompts.");
    text.add("llamacpp:tokens_predicted_total", now.generated_tokens, "Generated tokens.");
    text.add("llamacpp:tokens_predicted_seconds_total", now.generation_seconds,
             "Time that finished sequences spent generating.");
    text.add("llamacpp:n_decode_total", now.steps, "Steps of the model.");
    text.add("llamacpp:n_tokens_max", now.longest_sequence, "Tokens in the longest sequence so far.");
    text.add("llamacpp:prompt_tokens_seconds", ratio(computed, now.prompt_seconds),
             "Prompt tokens per second of one sequence, since the start.");
    text.add("llamacpp:predicted_tokens_seconds", ratio(now.generated_tokens, now.generation_seconds),
             "Generated tokens per second of one sequence, since the start.");
    text.add("llamacpp:requests_processing", now.running, "Sequences that are running.");
    text.add("llamacpp:requests_deferred", now.queued, "Sequences that are waiting.");
    text.add("llamacpp:n_busy_slots_per_decode", ratio(now.stepped_sequences, now.steps),
             "Sequences in a step, on average.");
    text.add("vkserve:prompt_tokens_cached_total", now.cached_tokens, "Prompt tokens that came from the prefix cache.");
    text.add("vkserve:draft_tokens_total", now.drafted_tokens, "Tokens that speculation guessed.");
    text.add("vkserve:draft_tokens_accepted_total", now.accepted_tokens, "Those that were right.");
    text.add("vkserve:preemptions_total", now.preemptions, "Times that a sequence was set aside for lack of KV cache.");
    text.add("vkserve:kv_cache_usage_ratio", ratio(now.held_pages, call.backend->engine.limits().pages),
             "The share of the KV cache that running sequences hold.");
    text.add("vkserve:kv_cache_pages",
             Series{{label("state", "held"), now.held_pages},
                    {label("state", "cached"), now.cached_pages},
                    {label("state", "free"), now.free_pages}},
             "Pages of the KV cache: held by running sequences, kept as prefixes, or free.");
    text.add("vkserve:queue_time_seconds", now.queue_time, "Time from entering the queue to leaving it.");
    text.add("vkserve:time_to_first_token_seconds", now.first_token_time,
             "Time from entering the queue to the first token.");
    text.add("vkserve:token_gap_seconds", now.token_gap, "Time between two tokens of a sequence.");
    add_process(text, call);
    add_governors(text, call.backend->deployment);
    return std::move(text).response();
}

}  // namespace vkserve::api
