#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "engine/engine.h"
#include "engine/ops/reference.h"
#include "engine/runtime/fitting.h"
#include "engine/runtime/image_stage.h"
#include "tests/engine/runtime/llama3_8b.h"
#include "tests/engine/schedule/fake_runner.h"

namespace vkserve::runtime {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// Two layers with random weights, the first with windows, as in Qwen2.5-VL. A token is 4 pixels wide.
models::Projector small_projector(uint32_t window, uint32_t most_tokens) {
    static std::vector<float> values(16 * 32);
    std::mt19937 random(0);
    std::ranges::generate(values, [&] { return std::normal_distribution<float>(0, 0.3F)(random); });
    const auto product = [](uint32_t rows, uint32_t columns) {
        const auto data = std::as_bytes(std::span(values).first(size_t{rows} * columns));
        return models::Projection{.segments = {{&formats::f32, rows, columns, data}}};
    };
    const auto layer = [&](bool windowed) {
        return models::ImageLayer{{}, product(24, 8), product(8, 8), {}, product(16, 8), product(8, 16), windowed};
    };
    return {.recipe = {.family = images::Family::kQwen, .patch = 2, .merge = 2, .most_tokens = most_tokens},
            .deviation = {1, 1, 1},
            .width = 8,
            .heads = {2, 2, 4},
            .window = window,
            .patches = product(8, 12),
            .layers = {layer(true), layer(false)},
            .mergers = {{.after_layer = 1, .projections = {product(16, 32)}}}};
}

ImageStage small_encoder(uint32_t step_tokens) {
    const auto model = std::make_shared<models::Model>();
    model->projector = std::make_shared<models::Projector>(small_projector(2, 20));
    return {model, ops::make_reference_executor(), {}, {.step_tokens = step_tokens}, true};
}

SharedTile noisy_tile(uint32_t columns, uint32_t rows) {
    images::Tile tile{{4 * columns, 4 * rows}, columns, rows, fmt::format("{} x {}", columns, rows)};
    std::mt19937 random(columns);
    std::generate_n(std::back_inserter(tile.pixels.rgb), tile.tokens() * 48, [&] { return random() % 256; });
    return std::make_shared<images::Tile>(std::move(tile));
}

/// In the shortest steps.
std::vector<SharedEmbedding> next_batch(ImageEncoder& encoder, const std::vector<SharedTile>& wanted) {
    std::vector<SharedEmbedding> done;
    while (done.empty()) done = encoder.step(wanted, {});
    return done;
}

TEST(ImageStage, ATileGivesTheSameInAnyBlocksAndBesideAnyOther) {
    ImageStage whole = small_encoder(64);
    const std::vector<SharedTile> tiles{noisy_tile(3, 1), noisy_tile(5, 3), noisy_tile(4, 4)};
    for (const uint32_t step_tokens : {1, 6, 64}) {
        ImageStage cut = small_encoder(step_tokens);
        const std::vector<SharedEmbedding> batch = next_batch(cut, tiles);
        ASSERT_EQ(batch.size(), 2);
        for (size_t i = 0; i < batch.size(); ++i) EXPECT_EQ(batch[i]->planes, next_batch(whole, {tiles[i]})[0]->planes);
    }
}

TEST(ImageStage, DropsABatchThatIsNoLongerWanted) {
    ImageStage encoder = small_encoder(4);
    EXPECT_TRUE(encoder.step(std::array{noisy_tile(5, 3)}, {}).empty());
    EXPECT_EQ(next_batch(encoder, {noisy_tile(3, 1)}).at(0)->key, "3 x 1");
}

TEST(ImageStage, KeepsNoTileAliveAndStartsAgainIfOneIsGone) {
    ImageStage encoder = small_encoder(4);
    const SharedEmbedding expected = next_batch(encoder, {noisy_tile(3, 1)}).at(0);
    std::vector<SharedTile> wanted{noisy_tile(5, 3), noisy_tile(3, 1)};
    EXPECT_TRUE(encoder.step(wanted, {}).empty());
    EXPECT_EQ(wanted[0].use_count(), 1);
    wanted.erase(wanted.begin());
    const std::vector<SharedEmbedding> batch = next_batch(encoder, wanted);
    ASSERT_EQ(batch.size(), 1);
    EXPECT_EQ(batch[0]->planes, expected->planes);
}

TEST(ImageStage, RefusesATileThatItsRecipeCouldNotMake) {
    const ImageStage encoder = small_encoder(4);
    encoder.check(*noisy_tile(5, 4));
    EXPECT_THROW(encoder.check(*noisy_tile(7, 3)), Error);
    images::Tile short_of_pixels = *noisy_tile(5, 4);
    short_of_pixels.pixels.rgb.pop_back();
    EXPECT_THROW(encoder.check(short_of_pixels), Error);
}

TEST(ImageBatch, HasRoomForEveryShapeOfTile) {
    constexpr uint32_t kMostTokens = 90;
    for (const uint32_t window : {0, 1, 2, 3, 4, 5}) {
        const models::Projector projector = small_projector(window, kMostTokens);
        const models::ImageLimits limits = image_limits(projector, 16);
        for (uint32_t rows = 1; rows <= kMostTokens; ++rows) {
            for (images::Tile tile{.columns = 1, .rows = rows}; tile.tokens() <= kMostTokens; ++tile.columns) {
                const models::ImageBatch batch =
                    lay_out_batch(projector, limits, std::array<const images::Tile*, 1>{&tile});
                ASSERT_EQ(batch.tiles, 1) << window << ": " << tile.columns << " x " << rows;
                for (const models::Spans& spans : batch.spans) EXPECT_LE(spans.pages, limits.pages);
            }
        }
    }
}

/// Llama 3 8B with an encoder whose weights take 2 GiB, on one card.
Plan fit_with_encoder(double gibibytes, const LoadOptions& options, uint64_t host_gibibytes = 64) {
    models::Projector projector = small_projector(0, 20);
    projector.patches.segments = {{&formats::f16, 1U << 20, 1024}};
    models::Model model = llama3_8b();
    model.projector = std::make_shared<models::Projector>(std::move(projector));
    model.hyper.images = {.planes = 1};
    const auto free = static_cast<uint64_t>(gibibytes * kGiB);
    return fit_model(
        model, {host_gibibytes * kGiB, {{{.name = "Vulkan0", .discrete = true, .card = "a", .free_bytes = free}}}},
        options);
}

TEST(ImagePlan, TheEncoderTakesItsMemoryFromTheCache) {
    const Plan on_gpu = fit_with_encoder(8, {});
    const Plan on_cpu = fit_with_encoder(8, {.offloads_projector = false});
    EXPECT_EQ(on_gpu.sites.back().device, "Vulkan0");
    EXPECT_EQ(on_cpu.sites.back().device, "CPU");
    EXPECT_GT(on_gpu.footprints.back().weights, 2 * kGiB);
    EXPECT_LE(on_gpu.footprints[0].total() + on_gpu.footprints[1].total(), 8 * kGiB);
    EXPECT_GT(on_cpu.footprints[0].total() + on_gpu.footprints[1].total(), 8 * kGiB);
}

TEST(ImagePlan, MainMemoryAndTheContextBoundARequestsImages) {
    EXPECT_EQ(fit_with_encoder(80, {}, 4).limits.request_image_tokens, 4 * kGiB / 8 / (4096 * sizeof(float)));
    EXPECT_EQ(fit_with_encoder(80, {}, 0).limits.request_image_tokens, 8192);
    EXPECT_EQ(fit_with_encoder(80, {.context = 1000}).limits.request_image_tokens, 1000);
}

TEST(ImagePlan, AnEncoderWithoutRoomGoesToTheCpuOrIsNamedAsTheRemedy) {
    const Plan plan = fit_with_encoder(2, {});
    EXPECT_EQ(plan.sites.back().device, "CPU");
    EXPECT_GT(plan.gpu_layers(), 0);
    EXPECT_THAT([] { fit_with_encoder(6, {.gpu_layers = kAllLayers}); },
                testing::ThrowsMessage<Error>(HasSubstr("--no-mmproj-offload")));
}

/// Its encoder needs so many turns for a tile, and notes in how many of them the language model had moved on.
class TakingTurns final : public fake::FakeRunner, public ImageEncoder {
public:
    static constexpr int kTurns = 50;

    explicit TakingTurns(int& turns_after_a_step)
        : FakeRunner(
              {.step_tokens = 32, .sequences = 2, .pages = 1 << 16, .context = 1 << 20, .cached_image_tokens = 100}),
          turns_after_a_step_(turns_after_a_step) {}

    [[nodiscard]] ImageEncoder* image_encoder() const override { return encoder_; }
    void check(const images::Tile& /*tile*/) const override {}

    std::vector<Drawn> collect() override {
        has_stepped_ = true;
        return FakeRunner::collect();
    }

    std::vector<SharedEmbedding> step(std::span<const SharedTile> wanted,
                                      std::chrono::duration<double> /*budget*/) override {
        turns_after_a_step_ += std::exchange(has_stepped_, false);
        return ++turns_ % kTurns == 0 ? std::vector{fake::embedding_of(*wanted[0])} : std::vector<SharedEmbedding>();
    }

private:
    ImageEncoder* encoder_ = this;
    int& turns_after_a_step_;
    int turns_ = 0;
    bool has_stepped_ = false;
};

TEST(ImageTurns, AStreamGetsAStepBetweenAnyTwoOfTheEncoders) {
    int turns_after_a_step = 0;
    Engine engine(std::make_unique<TakingTurns>(turns_after_a_step), {});
    Generation stream = engine.submit(fake::make_request(0, 5, UINT32_MAX)).value();
    Request request = fake::make_request(100, 60, 1);
    request.images = {fake::make_image(5, 40, 1)};
    for (const uint32_t encoded : {40, 0}) {
        const Events events = engine.submit(request).value().wait(60s);
        ASSERT_EQ(events.tokens.size(), 1);
        EXPECT_EQ(events.tokens[0].token, fake::expected_outcome(request, 100).tokens.at(0));
        EXPECT_EQ(events.usage.encoded_tokens, encoded);
    }
    engine.stop();
    EXPECT_EQ(turns_after_a_step, TakingTurns::kTurns);
}

}  // namespace
}  // namespace vkserve::runtime
