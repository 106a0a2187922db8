#include "server/api/routes/embedding_queue.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/api/checks.h"
#include "server/http/error.h"

namespace vkserve::api {

void EmbeddingQueue::add(Request input) {
    check_prompt_length(input.prompt.size(), *backend_, /*continued=*/false);
    tokens_ += input.prompt.size();
    inputs_.push_back(std::move(input));
}

void EmbeddingQueue::compute(const Visitor& visit) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
        fill_queue(index);
        visit(index, await_oldest());
    }
}

/// Queues only enough to keep the engine busy, so that a long list leaves room for other requests.
void EmbeddingQueue::fill_queue(size_t oldest) {
    const size_t end = std::min(inputs_.size(), oldest + 2 * size_t{backend_->engine.limits().sequences});
    for (size_t index = oldest + queued_.size(); index < end; ++index) {
        auto generation = backend_->engine.submit(inputs_[index]);
        if (!generation) break;
        queued_.push_back(*std::move(generation));
    }
    if (queued_.empty()) refuse_for_full_queue();
}

std::vector<float> EmbeddingQueue::await_oldest() {
    Events events;
    while (!events.finish) {
        check_client(connected_);
        events = queued_.front().wait(kClientCheckInterval);
    }
    queued_.pop_front();
    Usage total = usage_.value_or(Usage{});
    total.prompt_tokens += events.usage.prompt_tokens;
    total.queue_seconds = std::max(total.queue_seconds, events.usage.queue_seconds);
    total.prompt_seconds = std::max(total.prompt_seconds, events.usage.prompt_seconds);
    usage_ = total;
    check_events(events);
    if (!std::ranges::all_of(events.embedding, [](float value) { return std::isfinite(value); })) {
        throw http::ProblemError({.status = 500, .message = "the model's embedding is not finite"});
    }
    return std::move(events.embedding);
}

}  // namespace vkserve::api
