#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <vector>

#include "engine/models/image_pass.h"
#include "engine/models/model.h"
#include "engine/ops/executor.h"
#include "engine/runtime/plan.h"
#include "engine/schedule/image_encoder.h"
#include "engine/selftest/result_checker.h"

namespace vkserve::runtime {

/// A model's projector on an executor of its own. Nothing of it is in flight between two steps.
class ImageStage final : public ImageEncoder {
public:
    /// Loads the weights and allocates everything else.
    ImageStage(std::shared_ptr<const models::Model> model, std::unique_ptr<ops::Executor> executor, const Site& site,
               const Runner::Limits& limits, bool fused_attention);

    [[nodiscard]] ops::Executor& executor() const { return *executor_; }

    /// Those of one block of the largest batch.
    [[nodiscard]] std::vector<ops::Op> largest_ops() const;

    /// Builds every kernel and reserves all scratch memory. With `runs`, it also takes the largest batch through the
    /// first layer, which touches every buffer and shows how fast the device is.
    void warm_up(bool runs);

    /// From now on, each op is compared with the reference, on this many threads.
    void check_results(uint32_t threads);

    void check(const images::Tile& tile) const override;
    std::vector<SharedEmbedding> step(std::span<const SharedTile> wanted,
                                      std::chrono::duration<double> budget) override;

private:
    /// The batch that is under way.
    struct Job {
        std::vector<std::weak_ptr<const images::Tile>> tiles;  // their requests may end between steps
        models::ImageBatch batch;
        std::deque<models::ImageTask> tasks;  // that are left
        std::vector<std::shared_ptr<ImageEmbedding>> embeddings;
        std::vector<std::future<void>> rooms;  // for each plane: ready once the embeddings have memory for it
    };

    [[nodiscard]] const models::Projector& projector() const { return *model_->projector; }
    /// One that fills a batch, without pixels.
    [[nodiscard]] images::Tile largest_tile() const;
    [[nodiscard]] std::span<const models::ImageBatch::Group> groups_of(uint32_t block) const;

    /// The tiles of the batch under way, or none if it is of no more use. Once its pixels are in, some may be null.
    [[nodiscard]] std::vector<SharedTile> resume(std::span<const SharedTile> wanted) const;
    /// Returns those that it takes.
    std::vector<SharedTile> start(std::span<const SharedTile> wanted);
    void make_rooms();
    void work_for(double seconds, std::span<const SharedTile> tiles);
    void write_pixels(uint32_t block, std::span<const SharedTile> tiles);
    void run(std::vector<ops::Op> ops);
    void read_embeddings(uint32_t plane, uint32_t block);

    // Each of these outlives the ones below it.
    std::shared_ptr<const models::Model> model_;
    std::deque<models::Bytes> made_weights_;
    Job job_;
    std::unique_ptr<ops::Executor> executor_;
    models::ImageLimits limits_;
    models::LoadedPart weights_;
    models::ImageWorkspace work_;
    std::vector<float> pixels_;  // of a block
    double speed_ = 0;           // of the latest step, in multiply-adds a second
    std::unique_ptr<selftest::ResultChecker> checker_;
};

}  // namespace vkserve::runtime
