#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/api/endpoints.h"

namespace vkserve::api {

inline constexpr size_t kMaxEmbeddingInputs = 2048;

/// The inputs of one request that wants final states. Dropping it cancels what is unfinished.
class EmbeddingQueue {
public:
    /// Gets an input's index and its embedding: [width], or [tokens][width] if there is no pooling.
    using Visitor = std::function<void(size_t, std::vector<float>)>;

    explicit EmbeddingQueue(const Call& call)
        : backend_(call.backend), connected_(call.request.connected), usage_(call.request.usage) {}

    [[nodiscard]] const Backend& backend() const { return *backend_; }
    [[nodiscard]] size_t inputs() const { return inputs_.size(); }
    [[nodiscard]] size_t tokens() const { return tokens_; }

    /// Ends the request if the input is longer than the context.
    void add(Request input);

    /// Computes them in order.
    void compute(const Visitor& visit);

private:
    void fill_queue(size_t oldest);
    std::vector<float> await_oldest();

    std::shared_ptr<Backend> backend_;
    std::function<bool()> connected_;
    std::optional<Usage>& usage_;  // the request's
    std::vector<Request> inputs_;
    size_t tokens_ = 0;
    std::deque<Generation> queued_;
};

}  // namespace vkserve::api
