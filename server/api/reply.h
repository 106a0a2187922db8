#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/api/answer.h"
#include "server/http/route.h"

namespace vkserve::api {

/// Writes an answer out, whole or as a stream. A subclass gives the format.
class Reply {
public:
    Reply(const Field& body, Answer answer);
    Reply(const Reply&) = delete;
    Reply& operator=(const Reply&) = delete;
    virtual ~Reply();

    static http::Response respond(std::shared_ptr<Reply> reply, const http::Request& request);

protected:
    virtual std::string write_whole(std::vector<Delta> choices) = 0;

    /// `is_last`: no delta of any choice follows.
    virtual void write_events(Delta delta, bool is_last) = 0;

    /// As http::Response::report.
    virtual bool report(const http::Problem& /*problem*/) { return false; }

    [[nodiscard]] const Answer& answer() const { return answer_; }
    [[nodiscard]] bool streamed() const { return streamed_; }
    [[nodiscard]] bool times_every_chunk() const { return times_every_chunk_; }

    /// Only for write_events() and report().
    [[nodiscard]] http::EventStream& events() const { return *events_; }

private:
    void stream(http::EventStream& events);

    Answer answer_;
    bool streamed_;
    bool times_every_chunk_;
    http::EventStream* events_ = nullptr;
    std::optional<Usage>* logged_usage_ = nullptr;  // the request's, which gets ours however the reply ends
};

}  // namespace vkserve::api
