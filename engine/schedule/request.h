#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "engine/base/constraint.h"
#include "engine/base/sampling.h"
#include "engine/base/token.h"
#include "engine/schedule/prompt_image.h"

namespace vkserve {

/// How the final states of a prompt's tokens, after the model's last norm, become an embedding.
enum class Pooling : uint8_t { kNone, kMean, kFirst, kLast };

/// Picks the token at a position from the likeliest ones. It runs on the engine's thread: it is quick, and never
/// throws.
using Chooser = std::function<Token(const Logprobs& likeliest, uint32_t position)>;

/// One sequence to generate. Its maker checks that every token, those of the biases too, is in the vocabulary.
struct Request {
    std::vector<Token> prompt;  // not empty, and shorter than the context
    Sampling sampling;
    uint32_t max_tokens = std::numeric_limits<uint32_t>::max();  // at least 1; the context also ends a sequence
    std::vector<Token> stop_tokens;                              // drawing one ends it; empty for ignore_eos
    bool use_cache = true;       // false: it neither takes pages from the prefix cache nor leaves any there
    uint64_t cache_scope = 0;    // it shares pages only with requests of the same scope: see Engine::new_cache_scope()
    bool scores_prompt = false;  // gives the logprobs of the prompt's tokens, and so takes no page from the cache
    /// If set, the request gives an embedding and ends with Finish::kLength. Its prompt may fill the context. It draws
    /// no token and leaves the prefix cache alone.
    std::optional<Pooling> pooling;
    uint32_t second_text = UINT32_MAX;       // for an encoder: the position where the second of a pair of texts starts
    std::shared_ptr<Constraint> constraint;  // this request's own, or null
    /// If set, it takes the place of `sampling`, and there is no constraint and no logprob. The sequence's steps cannot
    /// overlap, as each needs the choice from the one before.
    Chooser chooser;
    /// In order, apart and within the prompt, as the model's images::Recipe makes them. They go with neither `pooling`
    /// nor `scores_prompt`.
    std::vector<PromptImage> images;
};

/// Throws Error if the request breaks a rule above, or a limit of base/sampling.h.
void check_request(const Request& request, uint32_t context);

struct GeneratedToken {
    Token token = 0;
    std::optional<Logprobs> logprobs;  // if the request's sampling asks for them
};

enum class Finish : uint8_t {
    kStopToken,  // one of Request::stop_tokens was drawn: it counts as generated, but is not delivered
    kLength,     // max_tokens was reached, or the prompt and the generated tokens fill the context
    kCancelled,
    kConstraintFailed,  // its constraint threw, which is the request's fault
    kEngineStopped,
    kError,
};

}  // namespace vkserve
