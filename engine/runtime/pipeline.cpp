#include "engine/runtime/pipeline.h"

#include <utility>

namespace vkserve::runtime {

Pipeline::Pipeline(std::vector<std::unique_ptr<Stage>> stages, uint32_t slots)
    : latest_(slots), stages_(std::move(stages)), lanes_(stages_.size() > 1 ? stages_.size() : 0) {}

Pipeline::Wait Pipeline::start(std::vector<PackedStep> pieces, const Finish& finish) {
    if (lanes_.empty()) {
        for (const PackedStep& piece : pieces) last().run(piece);
        return resume(finish);
    }
    const size_t width = last().hyper().width + last().hyper().layer_inputs_width();
    size_t values = 0;
    for (const PackedStep& piece : pieces) values += piece.shape.rows() * width;
    std::vector<float>& residuals = residuals_[steps_++ % residuals_.size()];
    residuals.resize(std::max(residuals.size(), values));

    std::span<float> rest = residuals;
    Lane::Done done;
    for (PackedStep& piece : pieces) {
        const std::span<float> residual = rest.first(piece.shape.rows() * width);
        rest = rest.subspan(residual.size());
        const Finish own = &piece == &pieces.back() ? finish : Finish();
        done = pass_through(std::make_shared<PackedStep>(std::move(piece)), std::as_writable_bytes(residual), own);
    }
    latest_step_ = done;
    return [done] { done.get(); };
}

Pipeline::Wait Pipeline::resume(const Finish& finish) {
    if (lanes_.empty()) {
        finish();
        return [this, ticket = last().executor().flush()] { last().executor().wait(ticket); };
    }
    latest_step_ = lanes_.back().post([this, finish] { finish_step(finish); });
    return [done = latest_step_] { done.get(); };
}

// The first stage reads `latest_` before this piece can reach the last, which alone writes it.
Lane::Done Pipeline::pass_through(const std::shared_ptr<const PackedStep>& piece, std::span<std::byte> residual,
                                  const Finish& finish) {
    Lane::Done before = piece->has_pending_token ? latest_step_ : Lane::Done();
    for (size_t i = 0; i < stages_.size(); ++i) {
        before = lanes_[i].post([this, i, before, piece, residual, finish] {
            Stage& stage = *stages_[i];
            ops::Executor& executor = stage.executor();
            if (before.valid()) before.get();
            if (i > 0) {
                stage.receive(residual);
            } else if (piece->has_pending_token) {
                executor.write(stage.workspace().latest, std::as_bytes(std::span(latest_)));
            }
            stage.run(*piece);
            if (&stage != &last()) {
                stage.hand_on(residual);
            } else if (finish) {
                return finish_step(finish);
            }
            executor.finish();
        });
    }
    return before;
}

void Pipeline::finish_step(const Finish& finish) {
    finish();
    last().executor().read(last().workspace().latest, std::as_writable_bytes(std::span(latest_)));
    last().executor().finish();
}

}  // namespace vkserve::runtime
