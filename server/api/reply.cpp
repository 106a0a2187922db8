#include "server/api/reply.h"

#include <utility>

namespace vkserve::api {

Reply::Reply(const Field& body, Answer answer)
    : answer_(std::move(answer)),
      streamed_(body["stream"].boolean_or(false)),
      times_every_chunk_(body["timings_per_token"].boolean_or(false)) {}

Reply::~Reply() {
    if (logged_usage_ != nullptr) *logged_usage_ = answer_.usage();
}

http::Response Reply::respond(std::shared_ptr<Reply> reply, const http::Request& request) {
    reply->logged_usage_ = &request.usage;
    if (reply->streamed_) {
        return {.stream = [reply](http::EventStream& events) { reply->stream(events); },
                .report = [reply](const http::Problem& problem) { return reply->report(problem); }};
    }
    return {.await_body = [reply = std::move(reply), connected = request.connected] {
        return reply->write_whole(reply->answer_.whole(connected));
    }};
}

void Reply::stream(http::EventStream& events) {
    events_ = &events;
    while (!answer_.finished() && events.flush()) {
        std::vector<Delta> deltas = answer_.next();
        for (Delta& delta : deltas) {
            const bool is_last = &delta == &deltas.back() && answer_.finished();
            write_events(std::move(delta), is_last);
        }
    }
}

}  // namespace vkserve::api
