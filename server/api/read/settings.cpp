#include "server/api/read/settings.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>

#include "server/api/read/samplers.h"

namespace vkserve::api {
namespace {

constexpr int64_t kMostCount = std::numeric_limits<int32_t>::max();
constexpr double kMostBias = 1e9;

void read_number(const Field& field, Range range, float& setting) {
    if (field) setting = static_cast<float>(field.number(range.least, range.most));
}

void read_penalties(const Field& body, uint32_t context, Sampling& sampling) {
    read_number(body["repetition_penalty"], kRepeatPenalties, sampling.repeat_penalty);
    read_number(body["repeat_penalty"], kRepeatPenalties, sampling.repeat_penalty);
    read_number(body["frequency_penalty"], kAdditivePenalties, sampling.frequency_penalty);
    read_number(body["presence_penalty"], kAdditivePenalties, sampling.presence_penalty);

    const Field window = body["repeat_last_n"];
    if (!window) return;
    const int64_t tokens = window.integer(-1, kMostCount);
    sampling.penalty_window = tokens < 0 ? context : std::min(static_cast<uint32_t>(tokens), context);
    if (sampling.penalty_window <= kMaxPenaltyWindow) return;
    if (sampling.has_penalties()) window.reject(fmt::format("may cover at most {} tokens", kMaxPenaltyWindow));
    sampling.penalty_window = 0;
}

std::optional<uint64_t> read_seed(const Field& field) {
    constexpr int64_t kMostExact = int64_t{1} << 53;  // beyond it, a number with a fraction has lost digits
    const auto seed = field.json().is_number_integer() ? field.json().get<uint64_t>()
                                                       : static_cast<uint64_t>(field.integer(-kMostExact, kMostExact));
    return fixed_seed(seed);
}

/// Nothing for the default. Clients also spell "no limit" as the largest integer of their language.
std::optional<uint32_t> read_token_limit(const Field& field) {
    if (field.json().is_number_integer() && field.json().get<double>() > kMostCount) return kMostCount;
    const int64_t tokens = field ? field.integer(-1, kMostCount) : -1;
    return tokens < 0 ? std::nullopt : std::optional<uint32_t>(tokens);
}

std::vector<std::string> read_stops(const Field& field) {
    std::vector<std::string> stops;
    const auto add = [&](const Field& stop) {
        if (stop.string().size() > kMaxStopBytes) stop.reject(fmt::format("is longer than {} bytes", kMaxStopBytes));
        if (!stop.string().empty()) stops.push_back(stop.string());
        if (stops.size() > kMaxStopStrings) field.reject(fmt::format("has more than {} strings", kMaxStopStrings));
    };
    if (field.json().is_array()) {
        field.each_item(add);
    } else {
        add(field);
    }
    return stops;
}

std::vector<Token> read_stop_tokens(const Field& field, const Backend& backend) {
    if (field.json().size() > kMaxStopStrings) field.reject(fmt::format("has more than {} tokens", kMaxStopStrings));
    std::vector<Token> tokens;
    field.each_item([&](const Field& token) { tokens.push_back(read_token(token, backend)); });
    return tokens;
}

/// A key of logit_bias is a token's id, or else text that stands for all of its tokens.
std::vector<Token> tokens_of_key(const std::string& key, const Field& entry, const Backend& backend) {
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (end != key.data() + key.size() || key.empty()) return backend.tokenizer.encode(key);
    const uint32_t vocabulary = backend.model->hyper.vocabulary;
    if (error != std::errc() || token < 0 || static_cast<uint32_t>(token) >= vocabulary) {
        entry.reject(fmt::format("names no token: the ids go from 0 to {}", vocabulary - 1));
    }
    return {token};
}

std::vector<LogitBias> read_biases(const Field& field, const Backend& backend) {
    std::map<Token, float> sums;
    const auto add = [&](const std::vector<Token>& tokens, const Field& bias) {
        const float amount = bias.json() == false ? -std::numeric_limits<float>::infinity()
                                                  : static_cast<float>(bias.number(-kMostBias, kMostBias));
        for (const Token token : tokens) sums[token] += amount;
    };
    if (field.json().is_array()) {
        field.each_item([&](const Field& pair) {
            const Field target = pair.item(0);
            if (pair.json().size() != 2) pair.reject("must be a pair of a token and its bias");
            const bool is_text = target.json().is_string();
            add(is_text ? backend.tokenizer.encode(target.string()) : std::vector{read_token(target, backend)},
                pair.item(1));
        });
    } else {
        field.each_member([&](const std::string& key, const Field& bias) {
            if (bias) add(tokens_of_key(key, bias, backend), bias);
        });
    }

    // Biases are also how ignore_eos and a model's suppressed tokens work.
    const size_t most =
        kMaxLogitBiases - backend.tokenizer.end_tokens().size() - backend.tokenizer.vocabulary().suppressed.size();
    if (sums.size() > most) field.reject(fmt::format("may name at most {} tokens", most));
    std::vector<LogitBias> biases;
    biases.reserve(sums.size());
    for (const auto& [token, sum] : sums) biases.push_back({token, sum});
    return biases;
}

}  // namespace

Settings read_settings(const Field& body, const Backend& backend) {
    Settings settings = backend.defaults;
    Sampling& sampling = settings.sampling;
    read_number(body["temperature"], kTemperatures, sampling.temperature);
    read_number(body["top_p"], kProbabilities, sampling.top_p);
    read_number(body["min_p"], kProbabilities, sampling.min_p);
    if (const Field top_k = body["top_k"]) sampling.top_k = std::max<int64_t>(top_k.integer(-1, kMostCount), 0);
    read_penalties(body, backend.engine.limits().context, sampling);
    if (const Field samplers = body["samplers"]) read_samplers(samplers, settings);
    if (const Field biases = body["logit_bias"]) sampling.biases = read_biases(biases, backend);
    if (const Field seed = body["seed"]) settings.seed = read_seed(seed);
    if (const Field stop = body["stop"]) settings.stop = read_stops(stop);
    if (const Field stop = body["stop_token_ids"]) settings.stop_tokens = read_stop_tokens(stop, backend);
    settings.keeps_stop_string = body["include_stop_str_in_output"].boolean_or(false);
    if (const Field least = body["n_indent"]) settings.least_indentation = least.integer(0, kMostCount);
    if (const Field limit = body["t_max_predict_ms"]) {
        if (const int64_t time = limit.integer(-1, kMostCount); time > 0)
            settings.patience = std::chrono::milliseconds(time);
    }
    for (const char* name : {"n", "n_cmpl"}) {
        if (const Field choices = body[name]) settings.choices = choices.integer(1, kMaxChoicesOfPrompt);
    }
    for (const char* name : {"max_tokens", "max_completion_tokens", "n_predict"}) {
        if (const auto tokens = read_token_limit(body[name])) settings.max_tokens = tokens;
    }
    settings.ignore_eos = body["ignore_eos"].boolean_or(settings.ignore_eos);
    settings.cache_prompt = body["cache_prompt"].boolean_or(settings.cache_prompt);
    return settings;
}

Token read_token(const Field& field, const Backend& backend) {
    return static_cast<Token>(field.integer(0, int64_t{backend.model->hyper.vocabulary} - 1));
}

}  // namespace vkserve::api
