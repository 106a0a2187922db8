#include "engine/schedule/request.h"

#include "engine/base/error.h"

namespace vkserve {
namespace {

void check_images(const Request& request) {
    if (request.images.empty()) return;
    if (request.pooling || request.scores_prompt) fail("images go with neither embeddings nor the prompt's logprobs");
    uint64_t end = 0;
    for (const PromptImage& image : request.images) {
        if (!image.tile || image.position < end) fail("the prompt's images are out of order");
        end = uint64_t{image.position} + image.tile->tokens();
    }
    if (end > request.prompt.size()) fail("an image ends past the prompt");
}

}  // namespace

void check_request(const Request& request, uint32_t context) {
    if (request.prompt.empty()) fail("the prompt is empty");
    if (request.prompt.size() + (request.pooling ? 0 : 1) > context) {
        fail("the prompt has {} tokens, which leaves no room for an answer in a context of {}", request.prompt.size(),
             context);
    }
    for (const Token token : request.prompt) {
        if (token < 0) fail("the prompt holds the negative token {}", token);
    }
    if (request.pooling && (request.scores_prompt || request.constraint))
        fail("an embedding has no tokens or logprobs");
    if (request.chooser && (request.constraint || request.sampling.logprobs)) {
        fail("a chooser goes with neither a constraint nor logprobs");
    }
    if (request.max_tokens == 0) fail("max_tokens must be at least 1");
    check_images(request);

    const Sampling& sampling = request.sampling;
    if (sampling.biases.size() > kMaxLogitBiases) {
        fail("there are {} logit biases, and the limit is {}", sampling.biases.size(), kMaxLogitBiases);
    }
    if (sampling.has_penalties() && sampling.penalty_window > kMaxPenaltyWindow) {
        fail("the penalties count {} tokens, and the limit is {}", sampling.penalty_window, kMaxPenaltyWindow);
    }
}

}  // namespace vkserve
