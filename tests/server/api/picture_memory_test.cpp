#include "server/api/picture_memory.h"

#include <gtest/gtest.h>

#include <chrono>
#include <future>

#include "server/http/error.h"

namespace vkserve::api {
namespace {

int status_of_holding(PictureMemory& memory, uint64_t bytes) {
    try {
        static_cast<void>(memory.hold_tiles(bytes));
        return 200;
    } catch (const http::ProblemError& error) {
        return error.problem().status;
    }
}

TEST(PictureMemory, RefusesTilesUntilTheLastHolderOfOthersIsGone) {
    PictureMemory memory;
    PictureMemory::Share first = memory.hold_tiles(kMaxTileBytes - 10);
    PictureMemory::Share copy = first;
    EXPECT_EQ(status_of_holding(memory, 10), 200);
    first.reset();
    EXPECT_EQ(status_of_holding(memory, 11), 429);
    copy.reset();
    EXPECT_EQ(status_of_holding(memory, kMaxTileBytes), 200);
}

TEST(PictureMemory, DecodingWaitsForRoom) {
    PictureMemory memory;
    PictureMemory::Share first = memory.await_decoding(kMaxDecodingPixels - 1);
    PictureMemory::Share second = memory.await_decoding(1);
    auto huge = std::async(std::launch::async, [&] { return memory.await_decoding(2 * kMaxDecodingPixels); });
    first.reset();
    EXPECT_EQ(huge.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    second.reset();
    EXPECT_NE(huge.get(), nullptr);
}

}  // namespace
}  // namespace vkserve::api
