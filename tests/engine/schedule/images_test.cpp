#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/engine/schedule/rig.h"

namespace vkserve::schedule {
namespace {

using testing::ElementsAre;

constexpr Runner::Limits kWithImages{
    .step_tokens = 64, .sequences = 4, .pages = 64, .context = 256, .cached_image_tokens = 100};

/// Five tokens of text, a picture of forty, and a question of ten.
Request question_on(int picture, Token question = 0) {
    Request request = make_request(0, 55, 3);
    std::ranges::fill(std::span(request.prompt).last(10), question);
    request.images = {fake::make_image(5, 40, picture)};
    return request;
}

TEST(Images, ASecondQuestionSkipsTheEncoderThoughThePagesEndWithinThePicture) {
    Rig rig(kWithImages);
    EXPECT_EQ(rig.cached_for(question_on(1)), 0);
    EXPECT_EQ(rig.cached_for(question_on(1, 7)), 32);
    EXPECT_EQ(rig.records[0].encoded, 1);
    EXPECT_EQ(rig.records[1].encoded, 0);
}

TEST(Images, ARecurrentModelResumesAtThePicturesEnd) {
    Runner::Limits limits = kWithImages;
    limits.step_tokens = 128;
    limits.states = 8;
    Rig rig(limits);
    for (const Token question : {1, 2}) {
        Request request = question_on(1, question);
        request.prompt.resize(100, question);
        EXPECT_EQ(rig.cached_for(request), question == 1 ? 0 : 32);
    }
}

TEST(Images, AnotherPictureOrNoneNeverHits) {
    Rig rig(kWithImages);
    rig.cached_for(question_on(1));
    EXPECT_EQ(rig.cached_for(question_on(2)), 0);
    Request text = question_on(1);
    text.images.clear();
    EXPECT_EQ(rig.cached_for(text), 0);
}

TEST(Images, MarksAreConfirmedWhenHashesCollide) {
    PagePool pool(2, [](uint64_t, PageTokens) { return uint64_t{0}; });
    const std::array<Token, kPageTokens> tokens{};
    pool.publish(pool.allocate(), {}, tokens, "one");
    EXPECT_EQ(pool.find(tokens, {}, {{0, "one"}}).pages.size(), 1);
    EXPECT_EQ(pool.find(tokens, {}, {{0, "two"}}).pages.size(), 0);
    EXPECT_EQ(pool.find(tokens).pages.size(), 0);
}

TEST(Images, CachedPagesSpareTheEncoderOnceTheEmbeddingIsGone) {
    Rig rig(kWithImages);
    for (const int picture : {1, 2, 3}) rig.cached_for(question_on(picture));
    EXPECT_EQ(rig.cached_for(question_on(1)), 48);
    EXPECT_EQ(rig.records.back().encoded, 0);
    EXPECT_EQ(rig.cached_for(question_on(1, 7)), 32);
    EXPECT_EQ(rig.records.back().encoded, 1);
}

TEST(Images, WithoutTheCacheEachRequestIsEncoded) {
    Rig rig(kWithImages);
    Request apart = question_on(1);
    apart.use_cache = false;
    for (const Request& request : {apart, question_on(1), apart}) {
        EXPECT_EQ(rig.cached_for(request), 0);
        EXPECT_EQ(rig.records.back().encoded, 1);
    }
}

TEST(Images, TextPassesAnyNumberOfRequestsThatWaitForTheEncoder) {
    Rig rig(kWithImages);
    for (int picture = 0; picture < 6; ++picture) rig.add(question_on(picture));
    const RequestId text = rig.add(make_request(100, 20, 30));
    rig.encoder_is_slow = [&] { return !rig.records[text].finish; };
    rig.finish();
    EXPECT_EQ(rig.finish_order.front(), text);
    EXPECT_EQ(rig.stalls, 0);
}

TEST(Images, ALongDocumentAndSinglePicturesTakeTurnsAtTheEncoder) {
    Rig rig(kWithImages);
    Request document = make_request(0, 200, 1);
    for (int page = 0; page < 4; ++page) document.images.push_back(fake::make_image(page * 50, 45, page));
    rig.add(document);
    for (int picture = 0; picture < 6; ++picture) rig.add(question_on(picture));
    rig.finish();
    EXPECT_THAT(rig.finish_order, ElementsAre(1, 2, 3, 0, 4, 5, 6));
}

TEST(Images, NothingIsEncodedForARequestThatHasBeenCancelled) {
    Rig rig(kWithImages);
    rig.encoder_is_slow = [] { return true; };
    rig.add(question_on(1));
    rig.add(question_on(1, 7));
    rig.advance();
    EXPECT_EQ(rig.scheduler.wanted_tiles().size(), 1);
    rig.scheduler.cancel(0);
    EXPECT_EQ(rig.scheduler.wanted_tiles().size(), 1);
    rig.scheduler.cancel(1);
    EXPECT_TRUE(rig.scheduler.wanted_tiles().empty());
}

TEST(Images, OnlyOnesWhoseRowsSeeEachOtherStayWhole) {
    for (const bool whole : {false, true}) {
        Runner::Limits limits = kWithImages;
        limits.step_tokens = 42;
        limits.whole_images = whole;
        Rig rig(limits);
        rig.cached_for(question_on(1));
        EXPECT_THAT(rig.steps[0], ElementsAre(whole ? 5 : 42));
    }
}

TEST(Images, MustLieApartWithinThePrompt) {
    Request request = question_on(1);
    check_request(request, 256);
    request.images.push_back(fake::make_image(44, 2, 1));
    EXPECT_THROW(check_request(request, 256), Error);
    request.images.back() = fake::make_image(45, 11, 1);
    EXPECT_THROW(check_request(request, 256), Error);
}

}  // namespace
}  // namespace vkserve::schedule
