// OpenAI's /v1/embeddings, and llama-server's own /embeddings.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include "server/api/base64.h"
#include "server/api/endpoints.h"
#include "server/api/read/prompts.h"
#include "server/api/read/unsupported.h"
#include "server/api/routes/embedding_queue.h"
#include "server/api/wire.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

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
    return '"' + to_base64(std::as_bytes(values)) + '"';
}

/// The embeddings of one request's inputs. Dropping it cancels what is unfinished.
class Embeddings {
public:
    /// Gets an input's index and its embedding: [dimensions], or [tokens][width] if there is no pooling.
    using Visitor = std::function<void(size_t, std::span<const float>)>;

    explicit Embeddings(const Call& call) : queue_(call) {
        const Field& body = call.body;
        if (!backend().pooling) {
            throw http::ProblemError(
                {.status = 404, .message = "embeddings are off: start the server with --embeddings"});
        }
        refuse_unsupported(body);
        const uint32_t width = backend().model->hyper.width;
        const Field dimensions = body["dimensions"];
        dimensions_ = dimensions ? dimensions.integer(1, width) : width;
        if (!is_pooled() && dimensions_ != width) dimensions.reject("needs a server with --pooling");
        if (const Field norm = body["embd_normalize"]) norm_ = static_cast<int>(norm.integer(kNoNorm, 100));

        read_inputs(body["content"] && !body["input"] ? body["content"] : body["input"]);
        if ((is_pooled() ? queue_.inputs() : tokens()) * dimensions_ > kMaxValues) {
            fail("the embeddings would have more than {} values in all", kMaxValues);
        }
    }

    [[nodiscard]] const Backend& backend() const { return queue_.backend(); }
    [[nodiscard]] bool is_pooled() const { return backend().pooling != Pooling::kNone; }
    [[nodiscard]] size_t dimensions() const { return dimensions_; }
    [[nodiscard]] size_t tokens() const { return queue_.tokens(); }

    /// Computes them in order.
    void compute(const Visitor& visit) {
        queue_.compute([&](size_t index, std::vector<float> values) {
            if (is_pooled()) {
                values.resize(dimensions_);
                normalise(values, norm_);
            }
            visit(index, values);
        });
    }

private:
    /// A string gets the special tokens that the model asks for at either end.
    void read_inputs(const Field& field) {
        for (const Field& input : list_prompts(field, kMaxEmbeddingInputs)) {
            std::vector<Token> tokens =
                input.json().is_string()
                    ? backend().tokenizer.encode(input.string(), {.add_special = true, .parse_special = true})
                    : read_prompt(input, backend());
            if (tokens.empty()) input.reject("must not be empty");
            queue_.add({.prompt = std::move(tokens), .pooling = backend().pooling});
        }
    }

    EmbeddingQueue queue_;
    size_t dimensions_ = 0;
    int norm_ = 2;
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
