#include "engine/channel.h"

#include <algorithm>
#include <utility>

namespace vkserve {

Generation::Channel::Channel(const Request& request) : pooling_(request.pooling) {
    events_.usage.prompt_tokens = static_cast<uint32_t>(request.prompt.size());
}

Usage Generation::Channel::usage() const {
    const std::lock_guard lock(mutex_);
    return events_.usage;
}

/// The three times of a Usage follow one another, so each is what the earlier ones leave of the request's age.
void Generation::Channel::add_to_usage(const schedule::Update& update, Clock::time_point now, Usage& usage) const {
    const double age = std::chrono::duration<double>(now - submitted_).count();
    if (update.started_at) {
        usage.cached_tokens = *update.started_at;
        usage.queue_seconds = std::chrono::duration<double>(first_encoded_.value_or(now) - submitted_).count();
    }
    usage.drafted_tokens += update.draft.drafted;
    usage.accepted_tokens += update.draft.accepted;
    const bool embedded = pooling_ && update.finish == Finish::kLength;
    if (update.drawn && ++usage.generated_tokens > 1) {
        usage.generation_seconds = age - usage.queue_seconds - usage.prompt_seconds;
    } else if (update.drawn || embedded) {
        usage.prompt_seconds = age - usage.queue_seconds;
    }
}

void Generation::Channel::count(const schedule::Update& update, Clock::time_point now,
                                Engine::Counters& counters) const {
    const Usage before = usage();
    Usage after = before;
    add_to_usage(update, now, after);
    if (update.started_at) {
        counters.prompt_tokens += after.prompt_tokens;
        counters.cached_tokens += after.cached_tokens;
        counters.queue_time.add(after.queue_seconds);
    }
    counters.drafted_tokens += update.draft.drafted;
    counters.accepted_tokens += update.draft.accepted;
    if (update.drawn) {
        ++counters.generated_tokens;
        if (after.generated_tokens == 1) {
            counters.first_token_time.add(after.queue_seconds + after.prompt_seconds);
        } else {
            counters.token_gap.add(after.generation_seconds - before.generation_seconds);
        }
    }
    if (update.finish) {
        counters.prompt_seconds += after.prompt_seconds;
        counters.generation_seconds += after.generation_seconds;
    }
    counters.longest_sequence = std::max(counters.longest_sequence, after.prompt_tokens + after.generated_tokens);
}

void Generation::Channel::note_encoding(uint32_t tokens, Clock::time_point began) {
    if (!first_encoded_) first_encoded_ = std::max(began, submitted_);
    const std::lock_guard lock(mutex_);
    events_.usage.encoded_tokens += tokens;
}

void Generation::Channel::pool(const std::vector<float>& state) {
    if (pooling_ == Pooling::kMean) {
        const float share = 1 / static_cast<float>(events_.usage.prompt_tokens);
        embedding_.resize(state.size());
        for (size_t i = 0; i < state.size(); ++i) embedding_[i] += share * state[i];
    } else if (pooling_ == Pooling::kNone || embedding_.empty()) {  // for kLast only that row is reported
        embedding_.insert(embedding_.end(), state.begin(), state.end());
    }
}

void Generation::Channel::post(schedule::Update update, Clock::time_point now, std::string error) {
    for (const Drawn& row : update.prompt_rows) {
        if (row.logprobs) prompt_logprobs_.push_back(*row.logprobs);
        if (pooling_) pool(row.state);
    }
    {
        const std::lock_guard lock(mutex_);
        add_to_usage(update, now, events_.usage);
        if (update.drawn && !prompt_logprobs_.empty()) events_.prompt_logprobs = std::exchange(prompt_logprobs_, {});
        if (update.drawn && update.finish != Finish::kStopToken) events_.tokens.push_back(*update.drawn);
        if (update.finish == Finish::kLength) events_.embedding = std::move(embedding_);
        events_.finish = update.finish;
        events_.error = std::move(error);
    }
    changed_.notify_one();
}

Events Generation::Channel::take(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [this] { return !events_.tokens.empty() || events_.finish; });
    return std::exchange(events_, {.finish = events_.finish, .error = events_.error, .usage = events_.usage});
}

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation& Generation::operator=(Generation&& other) noexcept {
    if (this != &other) {
        cancel();
        channel_ = std::move(other.channel_);
    }
    return *this;
}

Generation::~Generation() { cancel(); }

Events Generation::wait(std::chrono::milliseconds timeout) { return channel_->take(timeout); }

void Generation::cancel() {
    if (channel_) channel_->cancel();
}

}  // namespace vkserve
