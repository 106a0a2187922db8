#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/base/recent.h"
#include "engine/schedule/prompt_image.h"

namespace vkserve::api {

inline constexpr uint64_t kMaxTileBytes = uint64_t{1} << 30;       // of all unfinished requests
inline constexpr uint64_t kMaxDecodingPixels = uint64_t{1} << 27;  // at once
inline constexpr uint64_t kRecentTileBytes = uint64_t{1} << 27;    // that stay after their requests

/// Bounds the memory that all requests' pictures take. Any number of threads may use one at once.
class PictureMemory {
public:
    /// Gives its share back when the last copy goes, which must be before the PictureMemory does.
    using Share = std::shared_ptr<const void>;

    /// Throws a 400 if a request's tiles could never be held.
    static void check_tile_bytes(uint64_t bytes);

    /// Throws a 429 if they cannot be held now.
    [[nodiscard]] Share hold_tiles(uint64_t bytes);

    /// Waits, in the order of arrival, until there is room or nothing else is being decoded.
    [[nodiscard]] Share await_decoding(uint64_t pixels);

    /// A conversation brings all its pictures again in every turn. These go by a file's digest; none means a miss.
    [[nodiscard]] std::vector<SharedTile> recall(const std::string& digest);
    void remember(std::string digest, const std::vector<SharedTile>& tiles);

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    uint64_t tile_bytes_ = 0;
    uint64_t decoding_pixels_ = 0;
    uint64_t arrived_ = 0;  // callers of await_decoding()
    uint64_t admitted_ = 0;
    Recent<std::vector<SharedTile>> recent_{kRecentTileBytes};
};

}  // namespace vkserve::api
