#include "engine/runtime/staged_runner.h"

#include <deque>
#include <utility>

#include "engine/base/error.h"

namespace vkserve::runtime {
namespace {

constexpr size_t kMaxStepsInFlight = 2;

template <typename T>
void read_into(ops::Executor& executor, ops::Region from, std::vector<T>& to, size_t count) {
    to.resize(count);
    if (count > 0) executor.read(from, std::as_writable_bytes(std::span(to)));
}

// An executor works through its queue in order, so steps in flight can share all their buffers on the device.
// Only the results on the host are a step's own.
class StagedRunner final : public ModelRunner {
public:
    StagedRunner(std::vector<std::unique_ptr<Stage>> stages, const Limits& limits)
        : limits_(limits), stages_(std::move(stages)) {}

    [[nodiscard]] Limits limits() const override { return limits_; }

    void submit(std::span<const Chunk> chunks) override {
        if (in_flight_.size() == kMaxStepsInFlight) fail("a third step was submitted before the first was collected");
        PackedStep step = pack_step(chunks, limits_, last().hyper().vocabulary);
        run_stages(step);

        ops::Executor& executor = last().executor();
        last_sampled_ = step.shape.sampled;
        Results& results = in_flight_.emplace_back();
        results.wants_logprobs = std::move(step.wants_logprobs);
        read_into(executor, last().workspace().drawn, results.tokens, last_sampled_);
        read_into(executor, last().workspace().logprobs, results.logprobs, step.shape.scored ? last_sampled_ : 0);
        results.ticket = executor.flush();
    }

    std::vector<Drawn> collect() override {
        if (in_flight_.empty()) fail("there is no step to collect");
        const Results& results = in_flight_.front();
        last().executor().wait(results.ticket);
        std::vector<Drawn> drawn(results.tokens.size());
        for (size_t i = 0; i < drawn.size(); ++i) {
            drawn[i].token = results.tokens[i];
            if (results.wants_logprobs[i] && drawn[i].token >= 0) drawn[i].logprobs = results.logprobs[i];
        }
        in_flight_.pop_front();
        return drawn;
    }

    [[nodiscard]] std::string devices() const override {
        std::string names;
        for (const auto& stage : stages_) names += (names.empty() ? "" : "+") + stage->executor().name();
        return names;
    }

    std::vector<float> read_logits() override {
        read_into(last().executor(), last().workspace().logits, words_,
                  size_t{last_sampled_} * last().hyper().vocabulary);
        last().executor().finish();
        return std::exchange(words_, {});
    }

    void start_profile() override {
        for (const auto& stage : stages_) stage->executor().start_profile();
    }

    std::vector<ops::KernelTime> stop_profile() override {
        std::vector<ops::KernelTime> all;
        for (const auto& stage : stages_) {
            for (ops::KernelTime& kernel : stage->executor().stop_profile()) {
                if (stages_.size() > 1) kernel.name = stage->executor().name() + " " + kernel.name;
                all.push_back(std::move(kernel));
            }
        }
        return all;
    }

private:
    struct Results {
        ops::Executor::Ticket ticket = 0;
        std::vector<Token> tokens;
        std::vector<Logprobs> logprobs;
        std::vector<bool> wants_logprobs;
    };

    [[nodiscard]] Stage& last() const { return *stages_.back(); }

    void run_stages(const PackedStep& step) {
        Stage& first = *stages_.front();
        if (step.has_pending_token && stages_.size() > 1) {
            transfer(last(), first, &models::Workspace::latest, limits_.sequences);
        }
        first.run(step);
        const size_t residual_words = size_t{step.shape.rows()} * first.hyper().width;
        for (size_t i = 1; i < stages_.size(); ++i) {
            transfer(*stages_[i - 1], *stages_[i], &models::Workspace::residual, residual_words);
            stages_[i]->run(step);
        }
    }

    /// Copies the start of a buffer once `from` has done all its work.
    void transfer(Stage& from, Stage& to, ops::Region models::Workspace::* buffer, size_t words) {
        read_into(from.executor(), from.workspace().*buffer, words_, words);
        from.executor().finish();
        to.executor().write(to.workspace().*buffer, std::as_bytes(std::span(words_)));
    }

    Limits limits_;
    uint32_t last_sampled_ = 0;
    // Executors write to these two, so they must outlive the stages.
    std::deque<Results> in_flight_;
    std::vector<float> words_;
    std::vector<std::unique_ptr<Stage>> stages_;
};

}  // namespace

std::unique_ptr<ModelRunner> make_staged_runner(std::vector<std::unique_ptr<Stage>> stages,
                                                const Runner::Limits& limits) {
    return std::make_unique<StagedRunner>(std::move(stages), limits);
}

}  // namespace vkserve::runtime
