#include "server/api/large_body_turn.h"

#include <gtest/gtest.h>

#include <future>

namespace vkserve::api {
namespace {

bool is_taken(std::mutex& mutex) {
    return std::async(std::launch::async, [&] { return !std::unique_lock(mutex, std::try_to_lock).owns_lock(); }).get();
}

TEST(LargeBodyTurn, EndsBeforeDecodingOnlyIfTheRestOfTheBodyIsSmall) {
    std::mutex mutex;
    const LargeBodyTurn small(mutex, LargeBodyTurn::kLargeBytes);
    EXPECT_FALSE(is_taken(mutex));
    LargeBodyTurn large(mutex, 4'000'000);
    large.set_files_aside(2'000'000);
    EXPECT_TRUE(is_taken(mutex));
    large.set_files_aside(2'900'000);
    EXPECT_FALSE(is_taken(mutex));
}

}  // namespace
}  // namespace vkserve::api
