#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "server/api/backend.h"
#include "server/api/reply_counts.h"
#include "server/http/route.h"

namespace vkserve::api {

/// The API's routes, and whether there is a model behind them. Without one they all answer 503.
class Service {
public:
    /// The service must outlive the routes.
    std::vector<http::Route> routes();

    void open(std::shared_ptr<Backend> backend);

    /// Turns new requests away. Those under way go on, each with its own share in the backend.
    void close();

    /// For http::ServerOptions::on_reply.
    void count(const http::Record& record) { replies_.add(record); }

private:
    [[nodiscard]] std::shared_ptr<Backend> ready_backend() const;

    ReplyCounts replies_;
    std::mutex large_body_turn_;
    mutable std::mutex mutex_;  // guards the rest
    std::shared_ptr<Backend> backend_;
    bool closed_ = false;
};

}  // namespace vkserve::api
