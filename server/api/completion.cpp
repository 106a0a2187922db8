#include "server/api/completion.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <random>

#include "engine/base/error.h"
#include "engine/text/infill_sampler.h"
#include "server/api/checks.h"
#include "server/api/wire.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

/// Tokens pile up unseen while the caller writes deltas to a slow client, so it gets few enough to be back soon.
constexpr size_t kMaxDeltasAtOnce = 64;
constexpr size_t kMaxUnreadDeltas = 65536;

/// Of the logprobs that one reply holds in memory at once, as tokens × (alternatives + 2).
constexpr size_t kMaxLogprobEntries = size_t{1} << 20;

/// Below this, sampling is greedy in all but name, and dividing by the temperature could overflow.
constexpr float kLeastTemperature = 1e-6F;

/// A token with this bias is drawn only where a constraint allows no other.
constexpr float kLastResortBias = -1e12F;

void set_bias(std::span<const Token> tokens, float bias, std::vector<LogitBias>& biases) {
    std::erase_if(biases, [&](const LogitBias& entry) { return std::ranges::count(tokens, entry.token) > 0; });
    for (const Token token : tokens) biases.push_back({token, bias});
}

/// What all the choices of a request have in common.
Request request_for(const Settings& settings, const Tokenizer& tokenizer, bool constrained) {
    Request request{.sampling = settings.sampling, .stop_tokens = settings.stop_tokens};
    request.use_cache = settings.cache_prompt;
    if (request.sampling.temperature < kLeastTemperature) request.sampling.temperature = 0;
    if (settings.max_tokens) request.max_tokens = std::max(*settings.max_tokens, 1U);
    const std::span<const Token> ends = tokenizer.end_tokens();
    if (settings.ignore_eos) {
        set_bias(ends, constrained ? kLastResortBias : -std::numeric_limits<float>::infinity(),
                 request.sampling.biases);
    }
    set_bias(tokenizer.vocabulary().suppressed, -std::numeric_limits<float>::infinity(), request.sampling.biases);
    request.stop_tokens.insert(request.stop_tokens.end(), ends.begin(), ends.end());
    return request;
}

/// That sampler sees the raw model's likeliest tokens alone, and may end the text with one that is not among them.
void check_infill_sampling(const Settings& settings, bool constrained) {
    const std::pair<bool, const char*> conflicts[] = {
        {constrained, "a grammar, a schema or tools"},
        {settings.sampling.has_penalties(), "penalties"},
        {!settings.sampling.biases.empty(), "'logit_bias'"},
        {settings.ignore_eos, "'ignore_eos'"},
        {settings.sampling.logprobs, "logprobs"},
    };
    for (const auto& [is_asked_for, what] : conflicts) {
        if (!is_asked_for) continue;
        throw http::ProblemError({.message = fmt::format("the 'infill' sampler cannot be used with {}", what),
                                  .code = "unsupported_parameter",
                                  .param = "samplers"});
    }
}

/// The first choice gets the request's seed. A stride of 1 would repeat the choices of the neighbouring seeds.
uint64_t seed_of_choice(std::optional<uint64_t> seed, uint32_t choice) {
    constexpr uint64_t kStride = 0x9E3779B97F4A7C15;
    if (seed) return *seed + choice * kStride;
    std::random_device source;
    return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

Completion::Completion(Backend& backend, std::vector<std::vector<Token>> prompts, const Settings& settings,
                       const OutputForm& form)
    : tokenizer_(&backend.tokenizer), settings_(settings) {
    std::vector<Prompt> texts;
    texts.reserve(prompts.size());
    for (auto& tokens : prompts) texts.push_back({std::move(tokens)});
    start(backend, std::move(texts), form);
}

Completion::Completion(Backend& backend, Prompt prompt, const Settings& settings, const OutputForm& form)
    : tokenizer_(&backend.tokenizer), settings_(settings), has_images_(!prompt.images.empty()) {
    start(backend, {std::move(prompt)}, form);
}

void Completion::start(Backend& backend, std::vector<Prompt> prompts, const OutputForm& form) {
    const size_t count = prompts.size() * settings_.choices;
    if (const size_t most = std::min(kMaxChoices, backend.capacity); count > most) {
        fail("the request asks for {} choices in all, but this server takes at most {} at once", count, most);
    }
    size_t prompt_tokens = 0;
    for (const auto& prompt : prompts) {
        check_prompt_length(prompt.tokens.size(), backend, /*continued=*/true);
        prompt_tokens += prompt.tokens.size();
    }
    if (settings_.scores_prompt) check_logprob_count(prompt_tokens * settings_.choices);
    if (settings_.samples_for_infill) check_infill_sampling(settings_, static_cast<bool>(form.make_constraint));

    Request common = request_for(settings_, *tokenizer_, static_cast<bool>(form.make_constraint));
    if (settings_.lists_end_token) listed_end_tokens_.swap(common.stop_tokens);
    choices_.reserve(count);
    for (auto& prompt : prompts) {
        common.prompt = std::move(prompt.tokens);
        common.images = std::move(prompt.images);
        start_choices(backend, common, form);
    }
}

/// The scheduler has the later choices wait for the first one's pages, and take them from the prefix cache.
void Completion::start_choices(Backend& backend, Request request, const OutputForm& form) {
    if (!request.use_cache && settings_.choices > 1) {
        request.use_cache = true;
        request.cache_scope = backend.engine.new_cache_scope();
    }
    for (uint32_t choice = 0; choice < settings_.choices; ++choice) {
        request.sampling.seed = seed_of_choice(settings_.seed, choice);
        request.scores_prompt = settings_.scores_prompt && choice == 0;
        if (form.make_constraint) request.constraint = form.make_constraint();
        if (settings_.samples_for_infill) {
            request.chooser = InfillSampler(*tokenizer_, request.sampling, backend.infill_tokens.ends_of_gap());
        }
        std::optional<Generation> generation = backend.engine.submit(request);
        if (!generation) refuse_for_full_queue();
        choices_.push_back({
            .generation = std::move(generation),
            .text = {OutputText(settings_.stop, settings_.keeps_stop_string),
                     form.make_parser ? form.make_parser() : nullptr},
            .indentation = IndentationWatch(settings_.least_indentation),
            .usage = {.prompt_tokens = static_cast<uint32_t>(request.prompt.size())},
            .awaits_prompt_logprobs = settings_.scores_prompt,
        });
    }
}

void Completion::check_logprob_count(size_t tokens) const {
    const size_t most = kMaxLogprobEntries / (settings_.alternatives + 2);
    if (tokens <= most) return;
    fail("with {} alternatives each, a reply can hold the logprobs of at most {} tokens", settings_.alternatives, most);
}

bool Completion::finished() const {
    const auto runs = [](const Choice& choice) { return choice.generation.has_value(); };
    return ready_.empty() && std::ranges::none_of(choices_, runs);
}

std::vector<Delta> Completion::next() {
    // The engine serves the oldest choice first, so only that one is waited for.
    std::chrono::milliseconds wait = ready_.empty() ? kClientCheckInterval : std::chrono::milliseconds{};
    for (size_t index = 0; index < choices_.size(); ++index) {
        Choice& choice = choices_[index];
        if (!choice.generation || (choice.awaits_prompt_logprobs && !is_first_of_prompt(index))) continue;
        take(index, choice.generation->wait(std::exchange(wait, {})));
        if (ready_.size() > kMaxUnreadDeltas) fail("the client is over {} tokens behind in reading", kMaxUnreadDeltas);
    }
    const auto end = ready_.begin() + static_cast<ptrdiff_t>(std::min(ready_.size(), kMaxDeltasAtOnce));
    std::vector<Delta> deltas(std::make_move_iterator(ready_.begin()), std::make_move_iterator(end));
    ready_.erase(ready_.begin(), end);
    return deltas;
}

std::vector<Delta> Completion::whole(const std::function<bool()>& connected) {
    std::vector<Delta> choices(choices_.size());
    size_t scored = 0;
    auto checked = std::chrono::steady_clock::now();
    while (!finished()) {
        if (const auto now = std::chrono::steady_clock::now(); now - checked >= kClientCheckInterval) {
            check_client(connected);
            checked = now;
        }
        for (Delta& delta : next()) {
            scored += delta.scored.size() + (delta.prompt_logprobs ? delta.prompt_logprobs->size() : 0);
            Delta& choice = choices[delta.choice];
            choice.append(std::move(delta));
        }
        check_logprob_count(scored);
    }
    return choices;
}

Usage Completion::usage() const {
    Usage total;
    for (size_t index = 0; index < choices_.size(); ++index) {
        const Usage& usage = choices_[index].usage;
        total.generated_tokens += usage.generated_tokens;
        total.drafted_tokens += usage.drafted_tokens;
        total.accepted_tokens += usage.accepted_tokens;
        total.generation_seconds = std::max(total.generation_seconds, usage.generation_seconds);
        if (!is_first_of_prompt(index)) continue;
        total.prompt_tokens += usage.prompt_tokens;
        total.cached_tokens += usage.cached_tokens;
        total.encoded_tokens += usage.encoded_tokens;
        total.queue_seconds = std::max(total.queue_seconds, usage.queue_seconds);
        total.prompt_seconds = std::max(total.prompt_seconds, usage.prompt_seconds);
    }
    return total;
}

uint32_t Completion::reasoning_tokens() const {
    uint32_t total = 0;
    for (const Choice& choice : choices_) total += choice.text.reasoning_tokens();
    return total;
}

void Completion::take(size_t index, Events events) {
    Choice& choice = choices_[index];
    const double seconds_before = choice.usage.generation_seconds;
    events.usage.generated_tokens = choice.usage.generated_tokens;
    choice.usage = events.usage;
    if (events.tokens.empty() && !events.finish) return;
    if (events.tokens.empty()) check_events(events);
    if (choice.awaits_prompt_logprobs) share_prompt_logprobs(index, std::move(events.prompt_logprobs));
    if (settings_.max_tokens == 0U) return end(index, FinishReason::kLength);  // the engine draws at least one

    // Tokens that have piled up are taken to have come at an even pace.
    const double gap = (events.usage.generation_seconds - seconds_before) /
                       static_cast<double>(std::max<size_t>(events.tokens.size(), 1));
    Seconds time{seconds_before};
    for (const GeneratedToken& token : events.tokens) {
        time += Seconds(gap);
        if (const std::optional<FinishReason> reason = take_token(index, token, time)) return end(index, *reason);
    }
    check_events(events);  // only now, as what goes wrong past a choice's end does not matter
    if (events.finish == Finish::kStopToken) ++choice.usage.generated_tokens;
    if (events.finish) end(index, events.finish == Finish::kStopToken ? FinishReason::kStop : FinishReason::kLength);
}

void Completion::share_prompt_logprobs(size_t first, std::vector<Logprobs> logprobs) {
    const auto shared = std::make_shared<const std::vector<Logprobs>>(std::move(logprobs));
    for (size_t index = first; index < first + settings_.choices; ++index) {
        choices_[index].awaits_prompt_logprobs = false;
        choices_[index].pending.prompt_logprobs = shared;
        release(index);
    }
}

std::optional<FinishReason> Completion::take_token(size_t index, const GeneratedToken& token, Seconds time) {
    Choice& choice = choices_[index];
    Delta& delta = choice.pending;
    ++choice.usage.generated_tokens;
    delta.tokens.push_back(token.token);
    if (token.logprobs) delta.scored.push_back({*token.logprobs, choice.characters});
    if (std::ranges::count(listed_end_tokens_, token.token) > 0) return FinishReason::kStop;

    std::string_view bytes = tokenizer_->bytes(token.token);
    const bool is_control = tokenizer_->is_control(token.token);
    const std::optional<size_t> end_of_block = is_control ? std::nullopt : choice.indentation.find_end(bytes);
    if (end_of_block) bytes = bytes.substr(0, *end_of_block);
    if (!is_control) choice.characters += characters_begun(bytes);
    choice.text.add(bytes, is_control, delta);
    if (!delta.text.empty() || !delta.parts.empty() || !delta.scored.empty()) release(index);
    if (choice.text.stopped()) return FinishReason::kStop;
    const bool is_last_line = settings_.patience && time > *settings_.patience;
    if (end_of_block || (is_last_line && bytes.find('\n') != std::string_view::npos)) return FinishReason::kLength;
    return std::nullopt;
}

void Completion::end(size_t index, FinishReason reason) {
    Choice& choice = choices_[index];
    choice.generation.reset();
    choice.text.finish(choice.pending);
    choice.pending.finish = choice.text.stopped() ? FinishReason::kStop : reason;
    release(index);
}

void Completion::release(size_t index) {
    Delta& delta = ready_.emplace_back(std::exchange(choices_[index].pending, {}));
    delta.choice = index;
    delta.usage = choices_[index].usage;
}

}  // namespace vkserve::api
