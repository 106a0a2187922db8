#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/recent.h"
#include "engine/schedule/page_pool.h"
#include "engine/schedule/prompt_image.h"

namespace vkserve::schedule {

/// By Tile::key, weighed in tokens. Cached pages alone would seldom spare the encoder: an image's last rows share their
/// page with the question, and a recurrent model resumes only at a snapshot.
using EmbeddingCache = Recent<SharedEmbedding>;

/// The images of one sequence. It gathers embeddings while it is queued, for those that the prefix cache does not
/// cover, and lets each go once its rows are computed.
class SequenceImages {
public:
    explicit SequenceImages(std::vector<PromptImage> images);

    [[nodiscard]] std::span<const PromptImage> all() const { return images_; }
    [[nodiscard]] uint32_t end() const { return images_.empty() ? 0 : images_.back().end(); }
    [[nodiscard]] const PageMarks& marks() const { return marks_; }

    /// As of the latest gather(), less what it has been given since.
    [[nodiscard]] const std::vector<SharedTile>& lacking() const { return lacking_; }
    [[nodiscard]] uint64_t lacking_tokens() const;
    [[nodiscard]] bool holds_embeddings() const;

    /// Notes what it lacks to start at a position, after a look into the cache, if there is one.
    void gather(uint32_t position, EmbeddingCache* cache);

    /// Keeps the embedding if it lacks it, and says so.
    bool take(const SharedEmbedding& embedding);

    /// Of the images that end by this position.
    void drop_embeddings(uint32_t position);

    /// The start of the image that a chunk would cut by ending at `end`; otherwise `end`.
    [[nodiscard]] uint32_t before_cut(uint32_t end) const;

private:
    std::vector<PromptImage> images_;
    PageMarks marks_;
    std::vector<SharedTile> lacking_;
};

}  // namespace vkserve::schedule
