// The chunked kernels of the delta net: when they are chosen, and their results on the first Vulkan device.

#include <gmock/gmock.h>

#include <cmath>

#include "engine/gpu/executor.h"
#include "engine/gpu/known_answers.h"
#include "engine/ops/cases/trial.h"

namespace vkserve::gpu {
namespace {

class DeltaChoice : public testing::Test {
protected:
    [[nodiscard]] Lowering lowering_of(uint32_t rows, uint32_t runs) const {
        const ops::Region any{0, uint64_t{1} << 30};
        Lowering lowering(device, ladder, tuning, 0);
        lowering.add(ops::DeltaNet{shape, any, any, any, {any, 1}, any, any, any, any, any, rows, runs});
        return lowering;
    }

    [[nodiscard]] bool takes_chunks(uint32_t rows, uint32_t runs) const {
        return std::ranges::any_of(lowering_of(rows, runs).stages(), [](const Stage& stage) {
            return stage.launches.front().pipeline.shader == "delta/carry";
        });
    }

    vk::Snapshot device{.kind = vk::DeviceKind::kDiscrete, .cores = 132, .limits = {1024, 49152}};
    ops::DeltaShape shape{16, 48, 128, 4};
    Ladder ladder{.fast_delta = true};
    Tuning tuning;
};

TEST_F(DeltaChoice, FollowsTheLengthOfTheRuns) {
    EXPECT_TRUE(takes_chunks(512, 1));
    EXPECT_TRUE(takes_chunks(2048, 8));
    EXPECT_FALSE(takes_chunks(512, 512));
    EXPECT_FALSE(takes_chunks(8, 1));
    tuning.delta = DeltaTiling{.chunk_rows = 16, .columns = 32, .threads = 128, .least_rows = 8};
    EXPECT_TRUE(takes_chunks(8, 1));
    EXPECT_FALSE(takes_chunks(15, 2));
}

TEST_F(DeltaChoice, IsTheScanWithoutTheRungOrIfDeterministic) {
    ladder.deterministic = true;
    EXPECT_FALSE(takes_chunks(512, 1));
    ladder = {};
    EXPECT_FALSE(takes_chunks(512, 1));
}

TEST_F(DeltaChoice, IsTheScanForOddHeadsAndSmallDevices) {
    shape.head_size = 132;
    EXPECT_FALSE(takes_chunks(512, 1));
    shape.head_size = 128;
    device.limits = {128, 32768};
    EXPECT_TRUE(takes_chunks(512, 1));
    device.limits = {1024, 16384};
    EXPECT_FALSE(takes_chunks(512, 1));
}

// The memory plan allows for a copy of the input.
TEST_F(DeltaChoice, KeepsScratchMemoryWithinTheSizeOfTheInput) {
    for (const uint32_t head_size : {64, 128, 256}) {
        shape.head_size = head_size;
        ASSERT_TRUE(takes_chunks(2048, 3));
        EXPECT_LE(lowering_of(2048, 3).scratch_bytes(),
                  sizeof(float) * (2048 * shape.input_width() + Lowering::kCounters));
    }
}

class DeltaChunks : public testing::Test {
protected:
    static constexpr DeltaTiling kUsual{.chunk_rows = 32, .columns = 32, .threads = 128, .least_rows = 1};
    static constexpr ops::DeltaShape kShape{1, 2, 64, 4};

    void expect_right(const ops::Case& test, const DeltaTiling& tiling = kUsual) {
        ASSERT_TRUE(executor->ladder().fast_delta);
        EXPECT_NO_THROW(expect_known_answer(*executor, {test, executor->ladder(), {.delta = tiling}}));
    }

    /// The case of these runs, after `change` has had its op.
    static ops::Case changed(const std::vector<uint32_t>& runs, auto change) {
        ops::Case test = ops::delta_case(kShape, runs);
        test.setup = [change, setup = test.setup](ops::Trial& trial, ops::Random& random) {
            auto op = std::get<ops::DeltaNet>(setup(trial, random));
            change(op, trial, random);
            return op;
        };
        return test;
    }

    std::unique_ptr<Executor> executor = open_executor("Vulkan0", "");
};

TEST_F(DeltaChunks, AreRightInOtherTilings) {
    for (const DeltaTiling& tiling : {DeltaTiling{16, 32, 128}, {16, 16, 32}, {32, 16, 128}, {32, 32, 256}}) {
        ASSERT_TRUE(can_take(executor->snapshot(), 128, tiling));
        expect_right(ops::delta_case({1, 2, 128, 4}, {75, 1, 17}), tiling);
    }
}

TEST_F(DeltaChunks, TakeASnapshotAtAnyRow) {
    for (const uint32_t row : {1, 2, 31, 32, 33, 64, 69, 70}) {
        SCOPED_TRACE(row);
        expect_right(changed({70}, [row](ops::DeltaNet& op, ops::Trial& trial, ops::Random&) {
            op.run_states = trial.input(std::vector<ops::RunStates>{{ops::RunStates::kNone, 0, 1, row}});
        }));
    }
}

TEST_F(DeltaChunks, FindTheirRunAmongMoreThanAWorkgroupHasThreads) {
    std::vector<uint32_t> runs(140, 2);
    runs[1] = 0;
    runs[135] = 40;
    expect_right(ops::delta_case(kShape, runs));
}

// With the strongest, a chunk's fades multiply to far less than a float holds. Without any, errors never fade.
TEST_F(DeltaChunks, KeepTheirAccuracyAtAnyDecay) {
    for (const float decay : {0.0F, -8.0F, -1e4F}) {
        SCOPED_TRACE(decay);
        expect_right(changed({2048}, [decay](ops::DeltaNet& op, ops::Trial& trial, ops::Random&) {
            op.decays = trial.input(std::vector<float>(kShape.value_heads, decay));
        }));
    }
}

// Equal keys at the full rate give the triangular system its largest entries.
TEST_F(DeltaChunks, KeepTheirAccuracyOnARepeatedRow) {
    expect_right(changed({100}, [](ops::DeltaNet& op, ops::Trial& trial, ops::Random& random) {
        std::vector<float> row = random.normals(kShape.input_width(), 1.5F, 1);
        std::fill_n(row.end() - 2 * kShape.value_heads, kShape.value_heads, 30.0F);
        std::vector<float> in;
        while (in.size() < op.rows * row.size()) in.insert(in.end(), row.begin(), row.end());
        op.in = trial.input(in);
        op.decays = trial.input(std::vector<float>(kShape.value_heads, -1e-3F));
    }));
}

TEST_F(DeltaChunks, KeepANaNToItsOwnRun) {
    expect_right(changed({37, 40, 37}, [](ops::DeltaNet& op, ops::Trial& trial, ops::Random& random) {
        std::vector<float> in = random.normals(size_t{op.rows} * kShape.input_width(), 1.5F, 1);
        std::fill_n(&in[size_t{37} * kShape.input_width()], kShape.input_width(), NAN);
        op.in = trial.input(in);
    }));
}

}  // namespace
}  // namespace vkserve::gpu
