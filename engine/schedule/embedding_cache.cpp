#include "engine/schedule/embedding_cache.h"

namespace vkserve::schedule {

SharedEmbedding EmbeddingCache::find(std::string_view key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return *found->second;
}

void EmbeddingCache::add(const SharedEmbedding& embedding) {
    if (find(embedding->key)) return;
    by_key_.emplace(embedding->key, entries_.insert(entries_.end(), embedding));
    tokens_ += embedding->tokens;
    while (tokens_ > most_tokens_) {
        tokens_ -= entries_.front()->tokens;
        by_key_.erase(entries_.front()->key);
        entries_.pop_front();
    }
}

}  // namespace vkserve::schedule
