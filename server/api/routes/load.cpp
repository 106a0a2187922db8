// The endpoints that tell of the server's load: /slots and /metrics.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <functional>
#include <map>

#include "engine/thermal/governor.h"
#include "server/api/endpoints.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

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

    /// A name whose devices all lack a value is left out.
    void add(std::string_view name, const std::map<std::string, double>& by_device, std::string_view help) {
        if (!by_device.empty()) describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
        for (const auto& [device, value] : by_device)
            text_ += fmt::format("{}{{device=\"{}\"}} {}\n", name, device, value);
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
        std::map<std::string, double> by_device;
        for (const State& state : states) {
            if (const std::optional<double> value = std::invoke(value_of, state)) by_device[state.device] = *value;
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

}  // namespace

http::Response slots(const Call& call) {
    if (!call.backend->shows_slots) {
        throw http::ProblemError({.status = 404, .message = "/slots is off: start the server with --slots"});
    }
    const Runner::Limits limits = call.backend->engine.limits();
    const std::vector<Engine::Running> running = call.backend->engine.running();
    Json list = Json::array();
    for (size_t id = 0; id < limits.sequences; ++id) {
        const bool is_busy = id < running.size();
        Json slot{{"id", id}, {"n_ctx", limits.context}, {"speculative", false}, {"is_processing", is_busy}};
        if (is_busy) {
            const Usage& usage = running[id].usage;
            slot["id_task"] = running[id].id;
            slot["n_prompt_tokens"] = usage.prompt_tokens;
            slot["n_prompt_tokens_cache"] = usage.cached_tokens;
            slot["next_token"].push_back({{"has_next_token", true}, {"n_decoded", usage.generated_tokens}});
        }
        list.push_back(std::move(slot));
    }
    return {dump_json(list)};
}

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
    text.add("vkserve:preemptions_total", now.preemptions, "Times that a sequence was set aside for lack of KV cache.");
    text.add("vkserve:kv_cache_usage_ratio", ratio(now.held_pages, call.backend->engine.limits().pages),
             "The share of the KV cache that running sequences hold.");
    text.add("vkserve:queue_time_seconds", now.queue_time, "Time from entering the queue to leaving it.");
    text.add("vkserve:time_to_first_token_seconds", now.first_token_time,
             "Time from entering the queue to the first token.");
    text.add("vkserve:token_gap_seconds", now.token_gap, "Time between two tokens of a sequence.");
    add_governors(text, call.backend->deployment);
    return std::move(text).response();
}

}  // namespace vkserve::api
