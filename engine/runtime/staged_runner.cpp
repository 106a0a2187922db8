#include "engine/runtime/staged_runner.h"

#include <cmath>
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

/// The last norm is otherwise a part of the output layer's product, which an embedding does not run.
Drawn final_state(std::span<const float> residual, const models::Model& model) {
    double squares = 0;
    for (const float value : residual) squares += double{value} * value;
    if (!std::isfinite(squares)) return {.token = ops::kNonFiniteLogits};
    Drawn row{.state = {residual.begin(), residual.end()}};
    const std::vector<float>& weight = model.weights.output_norm;
    const auto scale =
        static_cast<float>(1 / std::sqrt(squares / static_cast<double>(residual.size()) + model.hyper.norm_epsilon));
    for (size_t i = 0; i < weight.size(); ++i) row.state[i] *= scale * weight[i];
    return row;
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
        if (!in_flight_.empty() && in_flight_.back().awaited_masks > 0) fail("the latest step still waits for masks");
        PackedStep step = pack_step(chunks, limits_, last().hyper().vocabulary);
        run_stages(step);

        last_sampled_ = step.shape.sampled;
        Flight& flight = in_flight_.emplace_back(Flight{step.shape, std::move(step.results), step.masks});
        if (step.shape.keeps_states) {
            read_into(last().executor(), last().workspace().residual, flight.residual,
                      size_t{step.shape.rows()} * last().hyper().width);
        }
        if (step.masks == 0) read_draws(flight);
        flight.ticket = last().executor().flush();
    }

    void draw(std::span<const TokenMask> masks) override {
        if (in_flight_.empty() || masks.empty() || in_flight_.back().awaited_masks != masks.size()) {
            fail("no step waits for {} masks", masks.size());
        }
        const size_t words = mask_words(last().hyper().vocabulary);
        masks_.clear();
        for (const TokenMask& mask : masks) {
            const size_t end = masks_.size() + words;
            if (mask) masks_.insert(masks_.end(), mask->begin(), mask->end());
            masks_.resize(end, mask ? 0 : ~0U);
        }
        Flight& flight = in_flight_.back();
        flight.awaited_masks = 0;
        last().run_draws(flight.shape, masks_);
        read_draws(flight);
        flight.ticket = last().executor().flush();
    }

    std::vector<Drawn> collect() override {
        if (in_flight_.empty()) fail("there is no step to collect");
        const Flight& flight = in_flight_.front();
        if (flight.awaited_masks > 0) fail("the oldest step still waits for masks");
        last().executor().wait(flight.ticket);
        std::vector<Drawn> drawn;
        drawn.reserve(flight.results.size());
        const size_t width = last().hyper().width;
        for (const auto [kind, row] : flight.results) {
            if (kind == Result::Kind::kState) {
                drawn.push_back(final_state(std::span(flight.residual).subspan(row * width, width), last().model()));
                continue;
            }
            drawn.push_back({.token = flight.tokens[row]});
            if (kind == Result::Kind::kScoredToken && flight.tokens[row] >= 0)
                drawn.back().logprobs = flight.logprobs[row];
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
    /// A step that has not been collected.
    struct Flight {
        models::StepShape shape;
        std::vector<Result> results;
        uint32_t awaited_masks = 0;
        ops::Executor::Ticket ticket = 0;
        std::vector<Token> tokens;       // [shape.sampled]
        std::vector<Logprobs> logprobs;  // [shape.sampled], if shape.scored
        std::vector<float> residual;     // [shape.rows()][width], if shape.keeps_states
    };

    [[nodiscard]] Stage& last() const { return *stages_.back(); }

    void read_draws(Flight& flight) const {
        const models::Workspace& workspace = last().workspace();
        read_into(last().executor(), workspace.drawn, flight.tokens, flight.shape.sampled);
        read_into(last().executor(), workspace.logprobs, flight.logprobs,
                  flight.shape.scored ? flight.shape.sampled : 0);
    }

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
    std::vector<uint32_t> masks_;
    // Executors write to these two, so they must outlive the stages.
    std::deque<Flight> in_flight_;
    std::vector<float> words_;
    std::vector<std::unique_ptr<Stage>> stages_;
};

}  // namespace

std::unique_ptr<ModelRunner> make_staged_runner(std::vector<std::unique_ptr<Stage>> stages,
                                                const Runner::Limits& limits) {
    return std::make_unique<StagedRunner>(std::move(stages), limits);
}

}  // namespace vkserve::runtime
