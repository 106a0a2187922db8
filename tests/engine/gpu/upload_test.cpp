// Both ways of weights to a device, and work under a governor, on the first Vulkan device.

#include <gmock/gmock.h>

#include <random>

#include "engine/gpu/executor.h"
#include "engine/gpu/opening.h"
#include "engine/quant/tiles.h"
#include "engine/thermal/governor.h"

namespace vkserve::gpu {
namespace {

/// The device as another kind, under a governor whose count of busy time shows whether anything was submitted.
struct Watched {
    explicit Watched(vk::DeviceKind kind) {
        const auto instance = shared_instance();
        vk::Snapshot snapshot = instance->snapshots().at(0);
        snapshot.kind = kind;
        snapshot.limits.allocation_bytes = 1 << 20;  // so that pieces and shards are small
        executor = std::make_unique<Executor>("Vulkan0", instance, snapshot);
        executor->govern(governor);
    }

    [[nodiscard]] double busy_seconds() const { return governor->state().busy_seconds; }

    std::shared_ptr<thermal::Governor> governor =
        std::make_shared<thermal::Governor>(thermal::Card{"Vulkan0"}, thermal::Limits{.duty = 0.9}, "");
    std::unique_ptr<Executor> executor;
};

struct Weights {
    static constexpr uint32_t kColumns = 512;

    Weights(const Format& type, uint32_t row_count)
        : format(type), rows(row_count), file(rows * format.row_bytes(kColumns)) {
        std::minstd_rand random(rows);
        for (std::byte& byte : file) byte = static_cast<std::byte>(random() >> 8);
        for (size_t i = 0; i < file.size(); i += format.block_bytes) format.invent(&file[i], 0.01F, false);
    }

    [[nodiscard]] std::vector<std::byte> tiles() const {
        const uint64_t tile = tile_bytes(format, kColumns);
        std::vector<std::byte> all(ceil_div(rows, kTileRows) * tile);
        for (uint32_t row = 0; row < rows; row += kTileRows) {
            format.repack(&file[row * format.row_bytes(kColumns)], std::min(kTileRows, rows - row), kColumns,
                          &all[row / kTileRows * tile]);
        }
        return all;
    }

    ops::Matrix load_on(Executor& executor) const { return executor.load(format, rows, kColumns, file); }

    const Format& format;
    uint32_t rows;
    std::vector<std::byte> file;
};

std::vector<std::byte> read_back(Executor& executor, const ops::Matrix& matrix) {
    std::vector<std::byte> all;
    for (const ops::Matrix::Piece& piece : matrix.pieces()) {
        all.resize(all.size() + piece.matrix.data.bytes);
        executor.read(piece.matrix.data, std::span(all).last(piece.matrix.data.bytes));
        executor.finish();
    }
    return all;
}

constexpr uint32_t kRowsOfManyShards = 8003;

TEST(Upload, GivesTheSameTilesStraightAndThroughStaging) {
    const Weights large(formats::q8_0, kRowsOfManyShards);
    for (const vk::DeviceKind kind : {vk::DeviceKind::kIntegrated, vk::DeviceKind::kDiscrete}) {
        const Watched device(kind);
        Executor& executor = *device.executor;
        const ops::Matrix matrix = large.load_on(executor);
        EXPECT_EQ(device.busy_seconds() > 0, kind == vk::DeviceKind::kDiscrete) << "only staging makes it work";
        EXPECT_TRUE(read_back(executor, matrix) == large.tiles());
        for (const Format* format : all_formats()) {
            const Weights small(*format, 19);
            EXPECT_TRUE(read_back(executor, small.load_on(executor)) == small.tiles()) << format->name;
        }
    }
}

TEST(Upload, IntoUsedMemoryWaitsItsTurnAndReleasesNothing) {
    const Watched device(vk::DeviceKind::kIntegrated);
    Executor& executor = *device.executor;
    const Weights first(formats::q8_0, 16);
    const Weights second(formats::q8_0, 15);
    const ops::Region room = first.load_on(executor).data;
    executor.set_release([](std::span<const std::byte>) { ADD_FAILURE() << "the data is needed again"; });
    std::vector<std::byte> before(room.bytes);
    executor.read(room, before);
    const ops::Matrix matrix = executor.load_into(room, second.format, second.rows, Weights::kColumns, second.file);
    EXPECT_TRUE(read_back(executor, matrix) == second.tiles());
    EXPECT_TRUE(before == first.tiles());
}

TEST(Upload, ReleasesEachPieceInTurn) {
    const Watched device(vk::DeviceKind::kIntegrated);
    const Weights weights(formats::q8_0, kRowsOfManyShards);
    std::vector<std::span<const std::byte>> released;
    device.executor->set_release([&](std::span<const std::byte> piece) { released.push_back(piece); });
    weights.load_on(*device.executor);

    EXPECT_EQ(released.back().size(), weights.file.size());
    released.pop_back();
    const std::byte* next = weights.file.data();
    for (const std::span<const std::byte> piece : released) {
        EXPECT_EQ(piece.data(), next);
        EXPECT_LE(piece.size(), 1 << 20);
        next += piece.size();
    }
    EXPECT_EQ(next, weights.file.data() + weights.file.size());
}

TEST(GovernedStream, DeliversAResultBeforeItSubmitsOrPausesForLaterWork) {
    const Watched device(vk::DeviceKind::kSoftware);
    Executor& executor = *device.executor;
    const ops::Region word = executor.allocate(sizeof(uint32_t));
    std::array<uint32_t, 2> results{};
    const auto queue = [&](uint32_t value, uint32_t& result) {
        executor.write(word, std::as_bytes(std::span(&value, 1)));
        executor.read(word, std::as_writable_bytes(std::span(&result, 1)));
        return executor.flush();
    };
    const Executor::Ticket first = queue(7, results[0]);
    const Executor::Ticket second = queue(8, results[1]);
    EXPECT_EQ(device.busy_seconds(), 0);

    executor.wait(first);
    const double busy = device.busy_seconds();
    EXPECT_THAT(results, testing::ElementsAre(7, 0));
    EXPECT_EQ(device.governor->state().paused_seconds, 0);
    executor.wait(second);
    EXPECT_THAT(results, testing::ElementsAre(7, 8));
    EXPECT_GT(device.busy_seconds(), busy);
}

}  // namespace
}  // namespace vkserve::gpu
