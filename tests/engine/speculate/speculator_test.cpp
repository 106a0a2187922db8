// The choice of drafts, on simulated devices and a simulated clock.

#include "engine/speculate/speculator.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>
#include <string>

namespace vkserve::speculate {
namespace {

constexpr uint32_t kVocabulary = 50'000;
constexpr Runner::Limits kLimits{
    .step_tokens = 1024, .sequences = 32, .pages = 16384, .context = 16384, .draft_tokens = kMostDraftTokens};

/// Milliseconds for a step.
struct Hardware {
    const char* name;
    double weights;  // to read them
    double row;
    bool runs_beside_host;

    [[nodiscard]] double of_step(size_t rows) const {
        return std::max(weights + (rows > 1 ? 0.25 * weights : 0) + (row / 4 * static_cast<double>(rows)),
                        row * static_cast<double>(rows));
    }
};
constexpr Hardware kGpu{"Gpu", 2.2, 0.1, true};
constexpr Hardware kCpu{"Cpu", 40, 14, false};
constexpr double kHostTime = 0.1;  // for each step

/// A prompt, and the answer that the model gives to it.
struct Script {
    std::vector<Token> tokens;
    uint32_t prompt = 0;
};

struct World {
    Hardware hardware;
    std::vector<Script> scripts;   // by Sampling::seed
    double stall_at = 1e18;        // once, for a second
    bool drafting_stalls = false;  // and not the model's step with a draft
    double recording = 0;          // milliseconds on the host, for a step whose shape is new
    double now = 0;
    double device_free = 0;
    std::mt19937 random{7};
};

/// Draws what the script says, or for a draft model sometimes something else.
class ScriptedRunner final : public Runner {
public:
    ScriptedRunner(World& world, double size, double accuracy, Runner* draft = nullptr)
        : world_(world), size_(size), accuracy_(accuracy), draft_(draft) {}

    [[nodiscard]] Limits limits() const override { return kLimits; }
    [[nodiscard]] uint32_t vocabulary() const override { return kVocabulary; }
    [[nodiscard]] Runner* draft_runner() const override { return draft_; }
    void draw(std::span<const TokenMask> /*masks*/) override { FAIL() << "there are no masks"; }

    void submit(std::span<const Chunk> step) override {
        std::vector<Drawn> results;
        size_t rows = 0;
        for (const Chunk& chunk : step) {
            rows += chunk.tokens.size();
            const size_t end = chunk.position + chunk.tokens.size();
            for (size_t at = end - chunk.draws + 1; chunk.sampling != nullptr && at <= end; ++at) {
                const bool is_right = std::bernoulli_distribution(accuracy_)(world_.random);
                results.push_back({is_right ? world_.scripts[chunk.sampling->seed].tokens.at(at) : 0});
            }
        }
        const double noise = std::uniform_real_distribution(1.0, 1.04)(world_.random);
        const double hiccup = world_.random() % 200 == 0 ? 2 * world_.hardware.weights : 0;
        world_.now += kHostTime + (shapes_.emplace(step.size(), rows).second ? world_.recording : 0);
        if (world_.now > world_.stall_at && (world_.drafting_stalls ? draft_ == nullptr : rows > step.size())) {
            world_.now += 1000;
            world_.stall_at = 1e18;
        }
        world_.device_free =
            std::max(world_.device_free, world_.now) + (size_ * noise * world_.hardware.of_step(rows)) + hiccup;
        if (!world_.hardware.runs_beside_host) world_.now = world_.device_free;
        steps_.emplace_back(world_.device_free, std::move(results));
    }

    std::vector<Drawn> collect() override {
        auto [done, results] = std::move(steps_.front());
        steps_.pop_front();
        world_.now = std::max(world_.now, done);
        return results;
    }

private:
    World& world_;
    double size_;
    double accuracy_;
    Runner* draft_;
    std::set<std::pair<size_t, size_t>> shapes_;  // sequences and rows
    std::deque<std::pair<double, std::vector<Drawn>>> steps_;
};

struct DraftModel {
    double size;  // beside the model's
    double accuracy;
};

/// The time that so many clients take to get through the scripts.
double time_of(World world, uint32_t clients, const Options& options, std::optional<DraftModel> draft_model) {
    ScriptedRunner draft(world, draft_model.value_or(DraftModel{}).size, draft_model.value_or(DraftModel{}).accuracy);
    ScriptedRunner runner(world, 1, 1, draft_model ? &draft : nullptr);
    schedule::Scheduler scheduler(kLimits);
    const auto speculator = Speculator::make(options, runner, scheduler, [&] { return world.now / 1000; });
    for (size_t added = 0, finished = 0; finished < world.scripts.size();) {
        for (; added < std::min(world.scripts.size(), finished + clients); ++added) {
            const auto& [tokens, prompt] = world.scripts[added];
            scheduler.add(added, {.prompt = {tokens.begin(), tokens.begin() + prompt},
                                  .sampling = {.seed = added},
                                  .max_tokens = static_cast<uint32_t>(tokens.size()) - prompt});
        }
        const auto step = !speculator || speculator->prepare_step() ? scheduler.plan() : std::span<const Chunk>();
        if (step.empty()) scheduler.apply(runner.collect());
        const std::vector<schedule::Update> updates = scheduler.take_updates();
        for (const schedule::Update& update : updates) finished += update.finish ? 1 : 0;
        if (speculator) speculator->note_updates(updates, step.empty());
        if (step.empty()) continue;
        if (speculator) speculator->note_submitted(step);
        runner.submit(step);
    }
    return world.now;
}

/// Each answer copies stretches of its prompt, of a length from `shortest` to `longest`, with a new token between.
std::vector<Script> scripts_of(size_t count, uint32_t prompt, uint32_t answer, uint32_t shortest, uint32_t longest) {
    std::mt19937 random(count + longest);
    const auto new_token = [&] { return static_cast<Token>(1 + (random() % (kVocabulary - 1))); };
    std::vector<Script> scripts(count, {std::vector<Token>(prompt), prompt});
    for (auto& [tokens, unused] : scripts) {
        std::ranges::generate(tokens, new_token);
        while (tokens.size() < prompt + answer) {
            const size_t length = shortest + (random() % (longest - shortest + 1));
            const size_t from = random() % (prompt - length);
            for (size_t i = 0; i < length; ++i) tokens.push_back(tokens[from + i]);
            tokens.push_back(new_token());
        }
        tokens.resize(prompt + answer);
    }
    return scripts;
}

double speedup(const World& world, uint32_t clients, const Options& options, std::optional<DraftModel> draft = {}) {
    return time_of(world, clients, {}, {}) / time_of(world, clients, options, draft);
}

constexpr Options kLooksUp{.looks_up = true};

TEST(Speculator, SpeedsUpACopyWithEdits) {
    EXPECT_GT(speedup({kGpu, scripts_of(4, 400, 400, 10, 60)}, 1, kLooksUp), 2.5);
    EXPECT_GT(speedup({kGpu, scripts_of(16, 200, 400, 10, 60)}, 4, kLooksUp), 1.8);
    EXPECT_GT(speedup({kCpu, scripts_of(4, 100, 400, 10, 60)}, 1, kLooksUp), 1.4);
}

// A round seldom has the shape of an earlier one, and no step is in flight to hide its recording.
TEST(Speculator, SpeedsUpManyCopiesOnASlowHost) {
    for (const double recording : {3, 5}) {
        const auto copies = [&](size_t count) {
            return World{.hardware = kGpu, .scripts = scripts_of(count, 200, 400, 30, 60), .recording = recording};
        };
        EXPECT_GT(speedup(copies(16), 8, kLooksUp), 1.8) << recording;
        EXPECT_GT(speedup(copies(32), 16, kLooksUp), 1.3) << recording;
    }
}

TEST(Speculator, LosesLittleOnASlowHost) {
    for (const uint32_t clients : {1, 8, 32}) {
        for (const uint32_t copied : {3, 8, 40}) {
            const World world{
                .hardware = kGpu, .scripts = scripts_of(8 * size_t{clients}, 80, 300, copied, copied), .recording = 5};
            EXPECT_GT(speedup(world, clients, kLooksUp), 0.97) << clients << " clients copy " << copied;
        }
    }
}

TEST(Speculator, GainsFromAGoodDraftModel) {
    EXPECT_GT(speedup({kGpu, scripts_of(4, 200, 400, 0, 0)}, 1, {}, DraftModel{0.1, 0.85}), 1.7);
    EXPECT_GT(speedup({kGpu, scripts_of(16, 200, 400, 0, 0)}, 4, {}, DraftModel{0.1, 0.85}), 1.4);
}

TEST(Speculator, TakesUpDraftingAgainWhenTheWorkloadChanges) {
    std::vector<Script> scripts = scripts_of(6, 400, 400, 4, 4);
    const double misleading = time_of({kGpu, scripts}, 1, kLooksUp, {});
    const std::vector<Script> copies = scripts_of(6, 400, 400, 30, 60);
    scripts.insert(scripts.end(), copies.begin(), copies.end());
    EXPECT_GT(time_of({kGpu, copies}, 1, {}, {}) / (time_of({kGpu, scripts}, 1, kLooksUp, {}) - misleading), 2.5);
}

TEST(Speculator, GoesOnAfterAStallOfTheHost) {
    const std::vector<Script> copies = scripts_of(6, 400, 400, 30, 60);
    const double undisturbed = time_of({kGpu, copies}, 1, kLooksUp, {});
    EXPECT_LT(time_of({kGpu, copies, /*stall_at=*/100}, 1, kLooksUp, {}) - 1000, 1.2 * undisturbed);
}

TEST(Speculator, GoesOnAfterAStallOfTheDraftModel) {
    const DraftModel draft{0.1, 0.85};
    const std::vector<Script> few = scripts_of(6, 40, 400, 0, 0);
    EXPECT_GT(time_of({kGpu, few}, 1, {}, {}) / (time_of({kGpu, few, 500, true}, 1, {}, draft) - 1000), 1.7);
    // Its first reading is all that is known of their price, so that stall has to be paid off.
    EXPECT_GT(speedup({kGpu, scripts_of(200, 2000, 300, 0, 0), 0, true}, 1, {}, draft), 1.3);
}

TEST(Speculator, FindsOutThatLongPromptsAreCheapToRead) {
    const DraftModel draft{0.03, 0.85};
    EXPECT_GT(speedup({kGpu, scripts_of(96, 1000, 400, 0, 0)}, 8, {}, draft), 1.25);
    EXPECT_GT(speedup({kGpu, scripts_of(12, 12'000, 400, 0, 0)}, 1, {}, draft), 1.2);
}

TEST(Speculator, TakesNoSlowDraftModelForAStall) {
    EXPECT_GT(speedup({kGpu, scripts_of(3200, 40, 300, 0, 0)}, 8, {}, DraftModel{20, 0.8}), 0.97);
}

TEST(Speculator, DoesNotReadALongPromptForAnAnswerThatCannotRepayIt) {
    for (const Hardware& hardware : {kGpu, kCpu}) {
        EXPECT_GT(speedup({hardware, scripts_of(1, 3000, 24, 0, 0)}, 1, {}, DraftModel{0.2, 1}), 0.97) << hardware.name;
    }
}

TEST(Speculator, StillDraftsForShortPromptsAfterALongOne) {
    std::vector<Script> scripts = scripts_of(1, 1500, 300, 0, 0);
    const DraftModel draft{0.1, 1};
    const double first = time_of({kGpu, scripts}, 1, {}, draft);
    const std::vector<Script> others = scripts_of(6, 100, 80, 0, 0);
    scripts.insert(scripts.end(), others.begin(), others.end());
    EXPECT_GT(time_of({kGpu, others}, 1, {}, {}) / (time_of({kGpu, scripts}, 1, {}, draft) - first), 1.5);
}

class SpeculatorLoses : public testing::TestWithParam<std::tuple<Hardware, uint32_t>> {
protected:
    static void expect_little(uint32_t prompt, uint32_t answer, uint32_t copied, const Options& options,
                              std::optional<DraftModel> draft = {}) {
        const auto [hardware, clients] = GetParam();
        const World world{hardware,
                          scripts_of(clients * 2400 / answer / (clients > 1 ? 2 : 1), prompt, answer, copied, copied)};
        EXPECT_GT(speedup(world, clients, options, draft), 0.97);
    }
};

TEST_P(SpeculatorLoses, LittleOnNewText) { expect_little(40, 300, 0, kLooksUp); }

TEST_P(SpeculatorLoses, LittleOnMatchesThatBreakAtOnce) {
    for (const uint32_t copied : {2, 3, 5}) expect_little(40, 300, copied, kLooksUp);
}

TEST_P(SpeculatorLoses, LittleToADraftModelThatIsWrongOrSlow) {
    for (const DraftModel draft : {DraftModel{0.1, 0}, {0.3, 0.4}, {1.5, 1}}) expect_little(40, 300, 0, {}, draft);
}

TEST_P(SpeculatorLoses, LittleByReadingLongPromptsForShortAnswers) {
    expect_little(600, 12, 0, {}, DraftModel{0.3, 0.9});
}

INSTANTIATE_TEST_SUITE_P(Simulated, SpeculatorLoses,
                         testing::Combine(testing::Values(kGpu, kCpu), testing::Values(1, 8)), [](const auto& each) {
                             return std::get<0>(each.param).name + std::to_string(std::get<1>(each.param));
                         });

// Otherwise the tests above would show nothing.
TEST(Speculator, WouldLoseMuchWithFixedDrafts) {
    EXPECT_LT(speedup({kGpu, scripts_of(2, 40, 300, 0, 0)}, 1, {.is_fixed = true}, DraftModel{0.1, 0}), 0.5);
    EXPECT_LT(speedup({kCpu, scripts_of(2, 40, 300, 2, 2)}, 1, {.looks_up = true, .is_fixed = true}), 0.5);
}

}  // namespace
}  // namespace vkserve::speculate
