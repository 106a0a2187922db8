#include "engine/runtime/staged_runner.h"

#include <cmath>
#include <deque>
#include <utility>

#include "engine/base/error.h"
#include "engine/runtime/pipeline.h"

namespace vkserve::runtime {
namespace {

template <typename T>
void read_into(ops::Executor& executor, ops::Region from, std::vector<T>& to, size_t count) {
    to.resize(count);
    if (count > 0) executor.read(from, std::as_writable_bytes(std::span(to)));
}

/// The last norm is otherwise a part of the output layer's product, which an embedding does not run. An encoder
/// has none.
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

class StagedRunner final : public ModelRunner {
public:
    StagedRunner(std::vector<std::unique_ptr<Stage>> stages, Deployment deployment, const Pipelining& pipelining,
                 std::unique_ptr<ImageEncoder> encoder, std::unique_ptr<Runner> draft)
        : encoder_(std::move(encoder)),
          draft_(std::move(draft)),
          deployment_(std::move(deployment)),
          pipelining_(pipelining),
          pipeline_(std::move(stages), limits().sequences) {}

    [[nodiscard]] Limits limits() const override { return deployment_.plan.limits; }
    [[nodiscard]] const Deployment& deployment() const override { return deployment_; }
    [[nodiscard]] ImageEncoder* image_encoder() const override { return encoder_.get(); }
    [[nodiscard]] Runner* draft_runner() const override { return draft_.get(); }
    [[nodiscard]] uint32_t vocabulary() const override { return last().hyper().vocabulary; }

    void submit(std::span<const Chunk> chunks) override {
        if (in_flight_.size() == kMaxStepsInFlight) fail("a third step was submitted before the first was collected");
        if (!in_flight_.empty() && in_flight_.back().awaited_masks > 0) fail("the latest step still waits for masks");
        std::vector<PackedStep> pieces = pack(chunks);
        PackedStep& step = pieces.back();

        last_sampled_ = step.shape.sampled;
        Flight& flight = in_flight_.emplace_back(Flight{step.shape, std::move(step.results), step.masks});
        flight.wait = [] { fail("a step failed to start"); };
        if (step.shape.phase == models::Phase::kPrediction) {
            flight.wait = pipeline_.resume([this, &flight, prediction = std::move(step)] {
                last().run(prediction);
                read_draws(flight);
            });
            return;
        }
        flight.wait = pipeline_.start(std::move(pieces), [this, &flight, draws = flight.awaited_masks == 0] {
            if (flight.shape.keeps_states) {
                read_into(last().executor(), last().workspace().residual, flight.residual,
                          size_t{flight.shape.rows()} * last().hyper().width);
            }
            if (draws) read_draws(flight);
        });
    }

    void draw(std::span<const TokenMask> masks) override {
        if (in_flight_.empty() || masks.empty() || in_flight_.back().awaited_masks != masks.size()) {
            fail("no step waits for {} masks", masks.size());
        }
        const size_t words = mask_words(last().hyper().vocabulary);
        Flight& flight = in_flight_.back();
        for (const TokenMask& mask : masks) {
            const size_t end = flight.masks.size() + words;
            if (mask) flight.masks.insert(flight.masks.end(), mask->begin(), mask->end());
            flight.masks.resize(end, mask ? 0 : ~0U);
        }
        flight.awaited_masks = 0;
        flight.wait = pipeline_.resume([this, &flight] {
            last().run_draws(flight.shape, flight.masks);
            read_draws(flight);
        });
    }

    std::vector<Drawn> collect() override {
        if (in_flight_.empty()) fail("there is no step to collect");
        const Flight& flight = in_flight_.front();
        if (flight.awaited_masks > 0) fail("the oldest step still waits for masks");
        flight.wait();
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
        for (const auto& stage : pipeline_.stages()) names += (names.empty() ? "" : "+") + stage->executor().name();
        return names;
    }

    std::vector<float> read_logits() override {
        read_into(last().executor(), last().workspace().logits, words_,
                  size_t{last_sampled_} * last().hyper().vocabulary);
        last().executor().finish();
        return std::exchange(words_, {});
    }

    void start_profile() override {
        for (const auto& stage : pipeline_.stages()) stage->executor().start_profile();
    }

    std::vector<ops::KernelTime> stop_profile() override {
        std::vector<ops::KernelTime> all;
        for (const auto& stage : pipeline_.stages()) {
            for (ops::KernelTime& kernel : stage->executor().stop_profile()) {
                if (pipeline_.stages().size() > 1) kernel.name = stage->executor().name() + " " + kernel.name;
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
        Pipeline::Wait wait;
        std::vector<uint32_t> masks;     // side by side, once they are given
        std::vector<Token> tokens;       // [shape.sampled]
        std::vector<Logprobs> logprobs;  // [shape.sampled], if shape.scored
        std::vector<float> residual;     // [shape.rows()][width], if shape.keeps_states
    };

    [[nodiscard]] Stage& last() const { return pipeline_.last(); }

    [[nodiscard]] std::vector<PackedStep> pack(std::span<const Chunk> chunks) const {
        const models::Hyperparameters& hyper = last().hyper();
        std::vector<PackedStep> pieces;
        pieces.push_back(pack_step(chunks, limits(), hyper));  // which checks the step as a whole
        const uint32_t count = pipelining_.pieces_for(pieces.front().shape.rows());
        if (count == 1 || hyper.encodes || pieces.front().shape.mutual.rows > 0 || chunks[0].predicts_from)
            return pieces;
        pieces.clear();
        for (const std::vector<Chunk>& piece : cut_into_micro_batches(chunks, count)) {
            pieces.push_back(pack_step(piece, limits(), hyper));
        }
        return pieces;
    }

    void read_draws(Flight& flight) const {
        const models::Workspace& workspace = last().workspace();
        read_into(last().executor(), workspace.drawn, flight.tokens, flight.shape.sampled);
        read_into(last().executor(), workspace.logprobs, flight.logprobs,
                  flight.shape.scored ? flight.shape.sampled : 0);
    }

    std::unique_ptr<ImageEncoder> encoder_;
    std::unique_ptr<Runner> draft_;
    Deployment deployment_;
    Pipelining pipelining_;
    uint32_t last_sampled_ = 0;
    // Executors write to these two, so they must outlive the pipeline.
    std::deque<Flight> in_flight_;
    std::vector<float> words_;
    Pipeline pipeline_;
};

}  // namespace

std::unique_ptr<ModelRunner> make_staged_runner(std::vector<std::unique_ptr<Stage>> stages, Deployment deployment,
                                                const Pipelining& pipelining, std::unique_ptr<ImageEncoder> encoder,
                                                std::unique_ptr<Runner> draft) {
    return std::make_unique<StagedRunner>(std::move(stages), std::move(deployment), pipelining, std::move(encoder),
                                          std::move(draft));
}

}  // namespace vkserve::runtime
