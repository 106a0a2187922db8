#include "server/api/completion.h"

#include <algorithm>
#include <limits>
#include <random>

#include "server/http/error.h"

namespace vkserve::api {
namespace {

constexpr std::chrono::milliseconds kLongestWait{100};

/// Below this, sampling is greedy in all but name, and dividing by the temperature could overflow.
constexpr float kLeastTemperature = 1e-6F;

void check_length(size_t tokens, uint32_t context) {
    if (tokens == 0) fail("the prompt is empty");
    if (tokens < context) return;
    // Agents recognise llama-server's type and figures, and the words "exceeds the available context size".
    throw http::ProblemError({
        .message = fmt::format("the prompt ({} tokens) with one token of output exceeds the available context size "
                               "({} tokens)",
                               tokens, context),
        .type = "exceed_context_size_error",
        .code = "context_length_exceeded",
        .figures = {{"n_prompt_tokens", tokens}, {"n_ctx", context}},
    });
}

void ban(std::span<const Token> tokens, std::vector<LogitBias>& biases) {
    std::erase_if(biases, [&](const LogitBias& entry) { return std::ranges::count(tokens, entry.token) > 0; });
    for (const Token token : tokens) biases.push_back({token, -std::numeric_limits<float>::infinity()});
}

/// All of an engine request but its prompt and its seed.
Request request_for(const Settings& settings, const Tokenizer& tokenizer) {
    Request request{.sampling = settings.sampling, .use_cache = settings.cache_prompt};
    if (request.sampling.temperature < kLeastTemperature) request.sampling.temperature = 0;
    if (settings.max_tokens) request.max_tokens = std::max(*settings.max_tokens, 1U);
    const std::span<const Token> ends = tokenizer.end_tokens();
    if (settings.ignore_eos) {
        ban(ends, request.sampling.biases);
    } else {
        request.stop_tokens.assign(ends.begin(), ends.end());
    }
    return request;
}

uint64_t random_seed() {
    std::random_device source;
    return std::uniform_int_distribution<uint64_t>()(source);
}

size_t characters_begun(std::string_view bytes) {
    return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Completion::Completion(Backend& backend, std::vector<std::vector<Token>> prompts, const Settings& settings)
    : tokenizer_(&backend.tokenizer), wants_no_tokens_(settings.max_tokens == 0U) {
    for (const auto& prompt : prompts) check_length(prompt.size(), backend.engine.limits().context);
    for (auto& prompt : prompts) {
        Request request = request_for(settings, *tokenizer_);
        request.prompt = std::move(prompt);
        request.sampling.seed = settings.seed ? *settings.seed : random_seed();
        std::optional<Generation> generation = backend.engine.submit(std::move(request));
        if (!generation)
            throw http::ProblemError({.status = 429, .message = "the queue is full", .code = "queue_full"});
        choices_.push_back({std::move(generation), OutputText(settings.stop)});
    }
}

bool Completion::finished() const {
    return std::ranges::none_of(choices_, [](const Choice& choice) { return choice.generation.has_value(); });
}

std::vector<Delta> Completion::next() {
    std::vector<Delta> deltas;
    // The engine serves the oldest choice first, so only that one is waited for.
    std::chrono::milliseconds wait = kLongestWait;
    for (size_t index = 0; index < choices_.size(); ++index) {
        std::optional<Generation>& generation = choices_[index].generation;
        if (generation) take(index, generation->wait(std::exchange(wait, {})), deltas);
    }
    return deltas;
}

Usage Completion::usage() const {
    Usage total;
    for (const Choice& choice : choices_) {
        total.prompt_tokens += choice.usage.prompt_tokens;
        total.cached_tokens += choice.usage.cached_tokens;
        total.generated_tokens += choice.usage.generated_tokens;
        total.prompt_seconds = std::max(total.prompt_seconds, choice.usage.prompt_seconds);
        total.generation_seconds = std::max(total.generation_seconds, choice.usage.generation_seconds);
    }
    return total;
}

void Completion::take(size_t index, Events events, std::vector<Delta>& deltas) {
    if (events.finish == Finish::kError) throw http::ProblemError({.status = 500, .message = events.error});
    if (wants_no_tokens_) {
        events.tokens.clear();
        if (events.finish) events.finish = Finish::kLength;
    }

    Choice& choice = choices_[index];
    events.usage.generated_tokens = choice.usage.generated_tokens;
    choice.usage = events.usage;
    for (const GeneratedToken& token : events.tokens) {
        Delta delta = take_token(index, token);
        if (!delta.text.empty() || !delta.scored.empty()) deltas.push_back(std::move(delta));
        if (choice.text.stopped()) break;
    }
    if (!choice.text.stopped() && !events.finish) return;

    if (!choice.text.stopped() && events.finish == Finish::kStopToken) ++choice.usage.generated_tokens;
    choice.generation.reset();
    std::string rest = choice.text.finish();
    const bool stopped = choice.text.stopped() || events.finish == Finish::kStopToken;
    deltas.push_back({index, std::move(rest), {}, stopped ? FinishReason::kStop : FinishReason::kLength});
}

Delta Completion::take_token(size_t index, const GeneratedToken& token) {
    Choice& choice = choices_[index];
    const std::string_view bytes = tokenizer_->is_control(token.token) ? "" : tokenizer_->bytes(token.token);
    Delta delta{.choice = index, .text = choice.text.add(bytes)};
    if (token.logprobs) delta.scored.push_back({*token.logprobs, choice.characters});
    choice.characters += characters_begun(bytes);
    ++choice.usage.generated_tokens;
    return delta;
}

}  // namespace vkserve::api
