#include "engine/runtime/image_stage.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/runtime/footprint.h"
#include "engine/runtime/loader.h"

namespace vkserve::runtime {
namespace {

using Task = models::ImageTask;

/// A step goes to the device in pieces of about this long, so that the host prepares one while another runs.
constexpr double kFlushSeconds = 2e-3;

double multiply_adds(const std::vector<ops::Op>& ops) {
    double sum = 0;
    for (const ops::Op& op : ops) {
        if (const auto* product = std::get_if<ops::Matmul>(&op)) {
            sum += 1.0 * product->rows * product->columns() * product->out_width();
        } else if (const auto* attention = std::get_if<ops::Attention>(&op)) {
            sum += 2.0 * attention->rows * attention->max_context * attention->heads.query * attention->heads.size;
        }
    }
    return sum;
}

template <typename T>
void write_all(ops::Executor& executor, ops::Region to, const std::vector<T>& values) {
    if (!values.empty()) executor.write(to, std::as_bytes(std::span(values)));
}

}  // namespace

ImageStage::ImageStage(std::shared_ptr<const models::Model> model, std::unique_ptr<ops::Executor> executor,
                       const Site& site, const Runner::Limits& limits, bool fused_attention)
    : model_(std::move(model)),
      executor_(std::move(executor)),
      limits_(encoder_limits(projector(), limits)),
      weights_(load_projector(*model_, site, *executor_, made_weights_)),
      work_(make_image_workspace(projector(), limits_, [this](uint64_t bytes) { return executor_->allocate(bytes); })),
      pixels_(work_.pixels.bytes / sizeof(float)) {
    weights_.fused_attention = fused_attention;
    std::vector<uint32_t> pages(limits_.pages);
    std::iota(pages.begin(), pages.end(), 0U);
    write_all(*executor_, work_.page_list, pages);
    executor_->finish();
}

images::Tile ImageStage::largest_tile() const {
    return {.columns = limits_.rows / projector().group_rows(), .rows = 1};
}

std::vector<ops::Op> ImageStage::largest_ops() const {
    const images::Tile tile = largest_tile();
    const models::ImageBatch batch = lay_out_batch(projector(), limits_, std::array{&tile});
    std::vector<ops::Op> all;
    for (const Task task : image_tasks(projector(), batch)) {
        if (task.block == 0)
            std::ranges::move(image_ops(projector(), weights_, work_, batch, task), std::back_inserter(all));
    }
    return all;
}

void ImageStage::warm_up(bool runs) {
    executor_->prepare(largest_ops());
    if (!runs) return;
    images::Tile tile = largest_tile();
    const uint32_t side = projector().recipe.token_side();
    tile.pixels = {tile.columns * side, side,
                   std::vector<uint8_t>(size_t{tile.columns} * side * side * images::kChannels)};
    const std::vector<SharedTile> tiles = start(std::array{std::make_shared<const images::Tile>(std::move(tile))});
    std::erase_if(job_.tasks, [](const Task& task) { return task.index > 0; });
    while (!job_.tasks.empty()) work_for(kFlushSeconds, tiles);
    job_ = {};
}

void ImageStage::check_results(uint32_t threads) {
    checker_ = std::make_unique<selftest::ResultChecker>(*executor_, threads);
    for (const auto& [stored, loaded] : weights_.matrices) {
        checker_->add_weights(loaded, stored->read(made_weights_.emplace_back()), "the image encoder");
    }
}

void ImageStage::check(const images::Tile& tile) const {
    const images::Recipe& recipe = projector().recipe;
    const auto& [width, height, rgb] = tile.pixels;
    const uint64_t side = recipe.token_side();
    const uint64_t tokens = uint64_t{tile.columns} * tile.rows;
    const bool has_its_pixels = width / side == tile.columns && height / side == tile.rows &&
                                rgb.size() == uint64_t{width} * height * images::kChannels;
    const bool is_allowed =
        recipe.side > 0 ? width == recipe.side && height == recipe.side : tokens > 0 && tokens <= recipe.most_tokens;
    if (!has_its_pixels || !is_allowed) fail("the image encoder cannot take a tile of {} x {} pixels", width, height);
}

std::vector<SharedEmbedding> ImageStage::step(std::span<const SharedTile> wanted,
                                              std::chrono::duration<double> budget) {
    std::vector<SharedTile> tiles = resume(wanted);
    if (tiles.empty()) tiles = start(wanted);
    work_for(budget.count(), tiles);
    if (!job_.tasks.empty()) return {};
    const Job done = std::exchange(job_, {});
    return {done.embeddings.begin(), done.embeddings.end()};
}

std::vector<SharedTile> ImageStage::resume(std::span<const SharedTile> wanted) const {
    const auto key_of = [](const auto& pointer) -> const std::string& { return pointer->key; };
    if (std::ranges::find_first_of(wanted, job_.embeddings, {}, key_of, key_of) == wanted.end()) return {};
    std::vector<SharedTile> tiles;
    tiles.reserve(job_.tiles.size());
    for (const auto& tile : job_.tiles) tiles.push_back(tile.lock());
    const bool lacks_pixels = job_.tasks.front().kind == Task::Kind::kEmbed && std::ranges::count(tiles, nullptr) > 0;
    return lacks_pixels ? std::vector<SharedTile>() : tiles;
}

std::vector<SharedTile> ImageStage::start(std::span<const SharedTile> wanted) {
    std::vector<const images::Tile*> tiles;
    for (const SharedTile& tile : wanted) tiles.push_back(tile.get());
    job_ = {.batch = lay_out_batch(projector(), limits_, tiles)};
    const models::ImageBatch& batch = job_.batch;
    if (batch.tiles == 0) fail("internal error: a tile does not fit the image encoder");
    wanted = wanted.first(batch.tiles);
    for (const SharedTile& tile : wanted) {
        job_.tiles.emplace_back(tile);
        job_.embeddings.push_back(std::make_shared<ImageEmbedding>(ImageEmbedding{tile->key, tile->tokens()}));
        job_.embeddings.back()->planes.resize(projector().mergers.size());
    }
    make_rooms();
    std::ranges::copy(image_tasks(projector(), batch), std::back_inserter(job_.tasks));

    write_all(*executor_, work_.coordinates, batch.coordinates);
    write_all(*executor_, work_.corners, batch.corners);
    write_all(*executor_, work_.corner_shares, batch.corner_shares);
    for (size_t kind = 0; kind < batch.spans.size(); ++kind) {
        write_all(*executor_, work_.spans.at(kind).cells, batch.spans.at(kind).cells);
        write_all(*executor_, work_.spans.at(kind).viewpoints, batch.spans.at(kind).viewpoints);
        write_all(*executor_, work_.spans.at(kind).runs, batch.spans.at(kind).runs);
    }
    return {wanted.begin(), wanted.end()};
}

/// Touching so much new memory takes as long as several steps, so other threads do it while the first layers run.
void ImageStage::make_rooms() {
    for (size_t plane = 0; plane < projector().mergers.size(); ++plane) {
        job_.rooms.push_back(
            std::async([plane, embeddings = job_.embeddings, width = size_t{projector().output_width()}] {
                for (const auto& embedding : embeddings) {
                    reserve_in_huge_pages(embedding->planes[plane], embedding->tokens * width);
                    embedding->planes[plane].resize(embedding->tokens * width);
                }
            }));
    }
}

/// Takes at least one task.
void ImageStage::work_for(double seconds, std::span<const SharedTile> tiles) {
    const auto began = std::chrono::steady_clock::now();
    double work = 0;
    double flushed = 0;
    do {
        const Task task = job_.tasks.front();
        job_.tasks.pop_front();
        std::vector<ops::Op> ops = image_ops(projector(), weights_, work_, job_.batch, task);
        work += multiply_adds(ops);
        if (task.kind == Task::Kind::kEmbed) write_pixels(task.block, tiles);
        run(std::move(ops));
        if (task.kind == Task::Kind::kMerge) read_embeddings(task.index, task.block);
        if (work - flushed < speed_ * kFlushSeconds) continue;
        executor_->flush();
        flushed = work;
    } while (!job_.tasks.empty() && work < speed_ * seconds);
    executor_->finish();
    speed_ = work / std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

void ImageStage::write_pixels(uint32_t block, std::span<const SharedTile> tiles) {
    const uint32_t group_rows = projector().group_rows();
    const size_t values = pixels_.size() / (limits_.block_rows / group_rows);  // of a group
    const auto groups = groups_of(block);
    for (size_t i = 0; i < groups.size(); ++i) {
        cut_group(projector(), *tiles[groups[i].tile], groups[i].token, std::span(pixels_).subspan(i * values, values));
    }
    executor_->write(work_.pixels, std::as_bytes(std::span(pixels_).first(groups.size() * values)));
}

void ImageStage::run(std::vector<ops::Op> ops) {
    if (checker_) return checker_->run(ops);
    executor_->run(executor_->compile(std::move(ops)));
}

/// One read takes as many groups as are consecutive tokens, which windows cut short.
void ImageStage::read_embeddings(uint32_t plane, uint32_t block) {
    if (job_.rooms[plane].valid()) job_.rooms[plane].get();
    const size_t width = projector().output_width();
    const auto groups = groups_of(block);
    for (size_t first = 0, end = 1; first < groups.size(); first = end++) {
        const auto [tile, token] = groups[first];
        while (end < groups.size() && groups[end].tile == tile && groups[end].token == token + (end - first)) ++end;
        const auto rows = std::span(job_.embeddings[tile]->planes[plane]).subspan(token * width, (end - first) * width);
        executor_->read(work_.merged.slice(first * width * sizeof(float), rows.size_bytes()),
                        std::as_writable_bytes(rows));
    }
}

std::span<const models::ImageBatch::Group> ImageStage::groups_of(uint32_t block) const {
    const uint32_t rows = projector().group_rows();
    return std::span(job_.batch.groups).subspan(block * limits_.block_rows / rows, job_.batch.rows_in(block) / rows);
}

}  // namespace vkserve::runtime
