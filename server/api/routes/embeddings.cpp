// OpenAI's /v1/embeddings, and llama-server's own /embeddings.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>

#include "server/api/checks.h"
#include "server/api/endpoints.h"
#include "server/api/read/prompts.h"
#include "server/api/read/unsupported.h"
#include "server/api/wire.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

constexpr size_t kMaxInputs = 2048;
constexpr size_t kMaxValues = size_t{1} << 24;  // in a reply

// The values of `embd_normalize` that are not the p of a p-norm.
constexpr int kNoNorm = -1;
constexpr int kInt16Range = 0;

void normalise(std::span<float> values, int norm) {
    if (norm == kNoNorm) return;
    double largest = 0;
    for (const float value : values) largest = std::max<double>(largest, std::abs(value));
    if (largest == 0) return;
    double size = largest / 32760;
    if (norm != kInt16Range) {
        double sum = 0;
        for (const float value : values) sum += std::pow(std::abs(value) / largest, norm);
        size = largest * std::pow(sum, 1.0 / norm);
    }
    for (float& value : values) value = static_cast<float>(value / size);
}

std::string float_array(std::span<const float> values) { return fmt::format("[{}]", fmt::join(values, ",")); }

/// A JSON string of the values' bytes.
std::string base64_string(std::span<const float> values) {
    static_assert(std::endian::native == std::endian::little);
    constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const auto bytes = std::as_bytes(values);
    std::string text = "\"";
    for (size_t start = 0; start < bytes.size(); start += 3) {
        const size_t count = std::min<size_t>(bytes.size() - start, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; ++i) group |= std::to_integer<uint32_t>(bytes[start + i]) << (16 - 8 * i);
        for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[(group >> (18 - 6 * i)) & 63] : '=';
    }
    return text + '"';
}

/// The embeddings of one request's inputs. Dropping it cancels what is unfinished.
class Embeddings {
public:
    /// Gets an input's index and its embedding: [dimensions], or [tokens][width] if there is no pooling.
    using Visitor = std::function<void(size_t, std::span<const float>)>;

    explicit Embeddings(const Call& call)
        : backend_(call.backend), connected_(call.request.connected), usage_(call.request.usage) {
        const Field& body = call.body;
        if (!backend_->pooling) {
            throw http::ProblemError(
                {.status = 404, .message = "embeddings are off: start the server with --embeddings"});
        }
        refuse_unsupported(body);
        const uint32_t width = backend_->model->hyper.width;
        const Field dimensions = body["dimensions"];
        dimensions_ = dimensions ? dimensions.integer(1, width) : width;
        if (!is_pooled() && dimensions_ != width) dimensions.reject("needs a server with --pooling");
        if (const Field norm = body["embd_normalize"]) norm_ = static_cast<int>(norm.integer(kNoNorm, 100));

        read_inputs(body["content"] && !body["input"] ? body["content"] : body["input"]);
        if ((is_pooled() ? inputs_.size() : tokens_) * dimensions_ > kMaxValues) {
            fail("the embeddings would have more than {} values in all", kMaxValues);
        }
    }

    [[nodiscard]] const Backend& backend() const { return *backend_; }
    [[nodiscard]] bool is_pooled() const { return backend_->pooling != Pooling::kNone; }
    [[nodiscard]] size_t dimensions() const { return dimensions_; }
    [[nodiscard]] size_t tokens() const { return tokens_; }

    /// Computes them in order.
    void compute(const Visitor& visit) {
        for (size_t index = 0; index < inputs_.size(); ++index) {
            fill_queue(index);
            std::vector<float> values = await_oldest();
            if (is_pooled()) {
                values.resize(dimensions_);
                normalise(values, norm_);
            }
            visit(index, values);
        }
    }

private:
    /// A string gets the special tokens that the model asks for at either end.
    void read_inputs(const Field& field) {
        for (const Field& input : list_prompts(field, kMaxInputs)) {
            inputs_.push_back(
                input.json().is_string()
                    ? backend_->tokenizer.encode(input.string(), {.add_special = true, .parse_special = true})
                    : read_prompt(input, *backend_));
            if (inputs_.back().empty()) input.reject("must not be empty");
            check_prompt_length(inputs_.back().size(), *backend_, /*continued=*/false);
            tokens_ += inputs_.back().size();
        }
    }

    /// Queues only enough to keep the engine busy, so that a long list leaves room for other requests.
    void fill_queue(size_t oldest) {
        const size_t end = std::min(inputs_.size(), oldest + 2 * size_t{backend_->engine.limits().sequences});
        for (size_t index = oldest + queued_.size(); index < end; ++index) {
            auto generation = backend_->engine.submit({.prompt = inputs_[index], .pooling = backend_->pooling});
            if (!generation) break;
            queued_.push_back(*std::move(generation));
        }
        if (queued_.empty()) refuse_for_full_queue();
    }

    std::vector<float> await_oldest() {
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

    std::shared_ptr<Backend> backend_;
    std::function<bool()> connected_;
    std::optional<Usage>& usage_;  // the request's
    size_t dimensions_ = 0;
    int norm_ = 2;
    std::vector<std::vector<Token>> inputs_;
    size_t tokens_ = 0;
    std::deque<Generation> queued_;
};

}  // namespace

http::Response embeddings(const Call& call) {
    const Field format = call.body["encoding_format"];
    const bool is_base64 = format && format.string() == "base64";
    if (format && !is_base64 && format.string() != "float") format.reject("must be float or base64");
    const auto job = std::make_shared<Embeddings>(call);
    if (!job->is_pooled()) fail("this endpoint needs pooling: start the server with --pooling mean, cls or last");

    return {.await_body = [job, write = is_base64 ? base64_string : float_array] {
        std::string items;
        job->compute([&](size_t index, std::span<const float> values) {
            append_item(items,
                        fmt::format(R"({{"object":"embedding","index":{},"embedding":{}}})", index, write(values)));
        });
        return fmt::format(
            R"({{"object":"list","model":{0},"data":[{1}],"usage":{{"prompt_tokens":{2},"total_tokens":{2}}}}})",
            dump_json(job->backend().name), items, job->tokens());
    }};
}

http::Response native_embeddings(const Call& call) {
    return {.await_body = [job = std::make_shared<Embeddings>(call)] {
        std::string items;
        job->compute([&](size_t index, std::span<const float> values) {
            std::string rows;
            for (size_t start = 0; start < values.size(); start += job->dimensions()) {
                append_item(rows, float_array(values.subspan(start, job->dimensions())));
            }
            append_item(items, fmt::format(R"({{"index":{},"embedding":[{}]}})", index, rows));
        });
        return '[' + std::move(items) + ']';
    }};
}

}  // namespace vkserve::api
