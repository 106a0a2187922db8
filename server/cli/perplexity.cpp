#include "server/cli/perplexity.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/runtime/perplexity.h"
#include "engine/text/tokenizer.h"

namespace vkserve::cli {
namespace {

using runtime::RowScore;
using Scores = std::span<const RowScore>;

constexpr uint32_t kDefaultWindow = 512;

/// As llama-perplexity does, it drops one final newline, and leaves spelled control tokens as text.
std::vector<Token> read_tokens(const std::string& path, const models::Model& model) {
    const MappedFile file(path);
    std::string_view text = file.text();
    if (text.ends_with('\n')) text.remove_suffix(1);
    const Tokenizer tokenizer(model.vocabulary);
    const ByteRange whole{0, text.size()};
    try {
        return tokenizer.encode_prompt(text, {&whole, 1}, /*add_bos=*/true);
    } catch (const Error& error) {
        fail("{}: {}", file.name(), error.what());
    }
}

uint32_t window_length(const models::Model& model, const PerplexityOptions& options, const KlBase* base) {
    uint32_t length = options.window.value_or(base != nullptr ? base->windows().length : kDefaultWindow);
    if (length == 0) length = model.hyper.context;
    if (base != nullptr && length != base->windows().length) {
        fail("{}: the base has windows of {} tokens, but -c asks for {}", base->name(), base->windows().length, length);
    }
    if (length < Windows::kShortest || length > model.hyper.context) {
        fail("a window (-c) takes from {} tokens to the model's context of {}, not {}", Windows::kShortest,
             model.hyper.context, length);
    }
    return length;
}

void check_same_text(const Windows& wanted, const KlBase& base, const models::Model& model, const std::string& path) {
    const auto differs = std::ranges::mismatch(wanted.tokens, read_tokens(path, model)).in1;
    if (differs == wanted.tokens.end()) return;
    fail("{}: the base is of another text or tokenizer: it differs from {} at token {}", base.name(),
         printable_path(path), differs - wanted.tokens.begin());
}

Windows choose_windows(const models::Model& model, const PerplexityOptions& options, const KlBase* base) {
    Windows windows{.length = window_length(model, options, base),
                    .tokens = base != nullptr ? base->windows().tokens : read_tokens(options.text, model)};
    if (windows.count() == 0) {
        fail("{}: the text has {} tokens, too few for a window (-c) of {}", printable_path(options.text),
             windows.tokens.size(), windows.length);
    }
    const size_t most = options.most_windows > 0 ? options.most_windows : windows.count();
    windows.tokens.resize(std::min(windows.count(), most) * windows.length);
    if (base != nullptr && !options.text.empty()) check_same_text(windows, *base, model, options.text);
    return windows;
}

struct Estimate {
    double mean = 0;
    double standard_error = 0;
};

template <typename T>
Estimate estimate(Scores scores, T RowScore::* field) {
    const auto count = static_cast<double>(scores.size());
    double total = 0;
    for (const RowScore& score : scores) total += score.*field;
    double squares = 0;
    for (const RowScore& score : scores) squares += std::pow(score.*field - (total / count), 2);
    return {total / count, std::sqrt(squares / std::max(count - 1, 1.0) / count)};
}

Estimate perplexity(Scores scores, double RowScore::* loss) {
    const Estimate nats = estimate(scores, loss);
    return {std::exp(nats.mean), std::exp(nats.mean) * nats.standard_error};
}

/// The divergence that a `share` of the rows stay under, interpolated between the two nearest.
double divergence_quantile(Scores scores, double share) {
    std::vector<double> sorted(scores.size());
    std::ranges::transform(scores, sorted.begin(), &RowScore::divergence);
    std::ranges::sort(sorted);
    const double rank = share * static_cast<double>(sorted.size() - 1);
    const double below = std::floor(rank);
    return std::lerp(sorted[static_cast<size_t>(below)], sorted[static_cast<size_t>(std::ceil(rank))], rank - below);
}

void print_scores(Scores scores, bool compared) {
    const Estimate ours = perplexity(scores, &RowScore::loss);
    fmt::print("perplexity            {:.4f} +- {:.4f}\n", ours.mean, ours.standard_error);
    if (!compared) return;
    const Estimate base = perplexity(scores, &RowScore::base_loss);
    const Estimate divergence = estimate(scores, &RowScore::divergence);
    fmt::print("base's perplexity     {:.4f} +- {:.4f}\n", base.mean, base.standard_error);
    fmt::print("mean KL divergence    {:.3e} +- {:.1e}\n", divergence.mean, divergence.standard_error);
    fmt::print("99th percentile       {:.3e}\n", divergence_quantile(scores, 0.99));
    fmt::print("largest               {:.3e}\n", divergence_quantile(scores, 1));
    fmt::print("same top token        {:.2f}%\n", 100 * estimate(scores, &RowScore::same_top).mean);
}

Json as_json(const Estimate& estimate) {
    return {{"mean", estimate.mean}, {"standard_error", estimate.standard_error}};
}

void add_scores(Json& report, Scores scores, bool compared) {
    report["perplexity"] = as_json(perplexity(scores, &RowScore::loss));
    if (!compared) return;
    report["base_perplexity"] = as_json(perplexity(scores, &RowScore::base_loss));
    report["kl_divergence"] = as_json(estimate(scores, &RowScore::divergence));
    report["kl_divergence"]["p99"] = divergence_quantile(scores, 0.99);
    report["kl_divergence"]["max"] = divergence_quantile(scores, 1);
    report["same_top_token"] = estimate(scores, &RowScore::same_top).mean;
}

void print_report(const models::Model& model, const runtime::ModelRunner& runner, const runtime::Scoring& scoring,
                  Scores scores, bool json) {
    const Windows& windows = scoring.windows;
    if (!json) {
        fmt::print("{} on {}: {} tokens scored in {} windows of {}\n\n", printable(model.name), runner.devices(),
                   scores.size(), windows.count(), windows.length);
        print_scores(scores, scoring.base != nullptr);
        return;
    }
    Json report{
        {"model", model.name},
        {"devices", runner.devices()},
        {"step_tokens", runner.limits().step_tokens},
        {"parallel", scoring.parallel},
        {"window_tokens", windows.length},
        {"windows", windows.count()},
        {"scored_tokens", scores.size()},
    };
    add_scores(report, scores, scoring.base != nullptr);
    fmt::print("{}\n", dump_json(report, 2));
}

}  // namespace

void run_perplexity(const std::shared_ptr<const models::Model>& model, const runtime::LoadOptions& load,
                    const PerplexityOptions& options) {
    if (model->hyper.encodes) fail("{}: an encoder predicts no tokens", printable_path(model->path));
    const auto base = options.base.empty() ? nullptr : std::make_unique<KlBase>(options.base, model->hyper.vocabulary);
    const Windows windows = choose_windows(*model, options, base.get());
    if (options.parallel > windows.count()) {
        fail("-np is {}, but there are only {} windows", options.parallel, windows.count());
    }
    const auto new_base = options.new_base.empty()
                              ? nullptr
                              : std::make_unique<KlBaseWriter>(options.new_base, windows, model->hyper.vocabulary);
    const runtime::Scoring scoring{
        .windows = windows,
        .bos = model->vocabulary.add_bos ? model->vocabulary.bos : std::nullopt,
        .parallel = std::max(options.parallel, 1U),
        .base = base.get(),
        .new_base = new_base.get(),
        .progress =
            [&windows](Scores so_far) {
                spdlog::info("{} of {} windows: perplexity {:.4f}", so_far.size() / windows.scored_in_each(),
                             windows.count(), perplexity(so_far, &RowScore::loss).mean);
            },
    };
    const auto runner = runtime::make_runner(model, runtime::fit_to_scoring(load, scoring));
    const std::vector<RowScore> scores = runtime::score_windows(*runner, scoring);
    if (new_base) new_base->finish();
    print_report(*model, *runner, scoring, scores, options.json);
}

}  // namespace vkserve::cli
