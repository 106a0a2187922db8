#pragma once

#include <cstdint>
#include <list>
#include <string_view>
#include <unordered_map>

#include "engine/schedule/prompt_image.h"

namespace vkserve::schedule {

/// The embeddings that were used last. Cached pages alone would seldom spare the encoder: an image's last rows share
/// their page with the question, and a recurrent model resumes only at a snapshot.
class EmbeddingCache {
public:
    explicit EmbeddingCache(uint32_t most_tokens) : most_tokens_(most_tokens) {}

    /// Null if it is not there.
    SharedEmbedding find(std::string_view key);

    void add(const SharedEmbedding& embedding);

private:
    using Entries = std::list<SharedEmbedding>;

    uint32_t most_tokens_;
    uint64_t tokens_ = 0;
    Entries entries_;                                                 // the next to be evicted is first
    std::unordered_map<std::string_view, Entries::iterator> by_key_;  // the keys are the entries' own
};

}  // namespace vkserve::schedule
