#include "server/api/picture_memory.h"

#include "engine/base/integers.h"
#include "server/http/error.h"

namespace vkserve::api {

void PictureMemory::check_tile_bytes(uint64_t bytes) {
    if (bytes <= kMaxTileBytes) return;
    fail("the images take {} MiB at the model's resolution, and the limit is {} MiB",
         ceil_div(bytes, uint64_t{1} << 20), kMaxTileBytes >> 20);
}

PictureMemory::Share PictureMemory::hold_tiles(uint64_t bytes) {
    std::unique_lock lock(mutex_);
    if (tile_bytes_ + bytes > kMaxTileBytes) {
        throw http::ProblemError({.status = 429, .message = "the queue is full of images", .code = "queue_full"});
    }
    tile_bytes_ += bytes;
    lock.unlock();
    return {this, [bytes](PictureMemory* memory) {
                const std::scoped_lock held(memory->mutex_);
                memory->tile_bytes_ -= bytes;
            }};
}

PictureMemory::Share PictureMemory::await_decoding(uint64_t pixels) {
    std::unique_lock lock(mutex_);
    const uint64_t turn = arrived_++;
    changed_.wait(lock, [&] {
        return admitted_ == turn && (decoding_pixels_ == 0 || decoding_pixels_ + pixels <= kMaxDecodingPixels);
    });
    ++admitted_;
    decoding_pixels_ += pixels;
    changed_.notify_all();
    lock.unlock();
    return {this, [pixels](PictureMemory* memory) {
                const std::scoped_lock held(memory->mutex_);
                memory->decoding_pixels_ -= pixels;
                memory->changed_.notify_all();
            }};
}

std::vector<SharedTile> PictureMemory::recall(const std::string& digest) {
    const std::scoped_lock held(mutex_);
    return recent_.find(digest);
}

void PictureMemory::remember(std::string digest, const std::vector<SharedTile>& tiles) {
    constexpr uint64_t kLeastWeight = 4096;  // so that tiny tiles pay for their bookkeeping
    uint64_t bytes = kLeastWeight;
    for (const SharedTile& tile : tiles) bytes += tile->pixels.rgb.capacity();
    const std::scoped_lock held(mutex_);
    recent_.add(std::move(digest), tiles, bytes);
}

}  // namespace vkserve::api
