// Verdict 4: whether the answers held.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/base/utf8.h"
#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

/// The API does not say which tokens end an answer, but all are spelled like "<|im_end|>", or by llama-server not at
/// all.
bool may_end_answer(const Alternative& alternative) {
    const std::string& token = alternative.token;
    return token.empty() || (token.size() > 2 && token.starts_with('<') && token.ends_with('>'));
}

/// How far apart the two choices were. Nothing if one was to end, and the other side does not list that.
std::optional<double> gap_at(size_t index, const OutputPair& pair) {
    const std::vector<DrawnToken>& before = pair.baseline->tokens;
    const std::vector<DrawnToken>& after = pair.candidate->tokens;
    if (index >= before.size() || index >= after.size()) {
        const DrawnToken& drawn = index < before.size() ? before[index] : after[index];
        const auto end = std::ranges::find_if(
            drawn.top, [&](const Alternative& other) { return other.token != drawn.token && may_end_answer(other); });
        return end == drawn.top.end() ? std::nullopt : std::optional(std::abs(drawn.logprob - end->logprob));
    }
    // Each build's preference for its own token. Where it does not list the other, the other build's figure stands in.
    const auto lead_of = [](const DrawnToken& own, const DrawnToken& rival) {
        const auto listed = std::ranges::find(own.top, rival.token, &Alternative::token);
        return std::abs(own.logprob - (listed != own.top.end() ? listed->logprob : rival.logprob));
    };
    return std::max(lead_of(before[index], after[index]), lead_of(after[index], before[index]));
}

std::string token_at(size_t index, const Output& output) {
    return index < output.tokens.size() ? fmt::format("'{}'", printable(output.tokens[index].token)) : "the end";
}

Finding judge_embeddings(const OutputPair& pair) {
    const double distance = embedding_distance(*pair.baseline, *pair.candidate);
    if (std::isinf(distance)) {
        return {Status::kBlocked, pair.subject, "diverges",
                fmt::format("{} became {}", pair.baseline->transcript(), pair.candidate->transcript())};
    }
    const bool holds = distance <= pair.limits.mean;
    return {holds ? Status::kPassed : Status::kBlocked, pair.subject, holds ? "same" : "drifts",
            fmt::format("an embedding moved by at most {:.2g} of its length (limit {})", distance, pair.limits.mean)};
}

Finding judge_divergence(size_t index, const OutputPair& pair, const std::string& drift) {
    const double limit = pair.limits.tie;
    const std::optional<double> gap = gap_at(index, pair);
    const std::string detail = fmt::format("at token {}, {} became {}{}; {}", index + 1,
                                           token_at(index, *pair.baseline), token_at(index, *pair.candidate),
                                           gap ? fmt::format(", {:.2g} apart (limit {})", *gap, limit) : "", drift);
    if (gap && *gap < limit) return {Status::kPassed, pair.subject, "parts at a tie", detail};
    if (limit == 0 || pair.request->takes_likeliest) return {Status::kBlocked, pair.subject, "diverges", detail};
    return {Status::kInconclusive, pair.subject, "diverges",
            detail + "; the log probabilities do not tell how close the sampler's choice was"};
}

bool read_the_same(const OutputPair& pair) {
    return pair.baseline->hash() == pair.candidate->hash() && pair.baseline->finish == pair.candidate->finish;
}

/// For a pair of which one has no log probabilities.
Finding judge_texts(const OutputPair& pair) {
    if (!read_the_same(pair)) {
        return {pair.limits.tie == 0 ? Status::kBlocked : Status::kInconclusive, pair.subject, "diverges",
                "the text differs, and there are no log probabilities to tell whether at a tie"};
    }
    if (!pair.baseline->tokens.empty()) {
        return {Status::kInconclusive, pair.subject, "not compared",
                "the text is the same, but the candidate gave no log probabilities, and the baseline did"};
    }
    return {Status::kPassed, pair.subject, "same", "the text; the baseline has no log probabilities"};
}

Finding judge_tokens(OutputPair& pair) {
    const DriftLimits& limits = pair.limits;
    Drift& drift = pair.drift = drift_between(*pair.baseline, *pair.candidate);
    if (read_the_same(pair)) drift.divergence.reset();  // servers differ in how they list an end token
    const std::string figures =
        fmt::format("over {} tokens the drift is at most {:.2g} (limit {}), and {:.2g} on average (limit {})",
                    drift.at.size(), drift.greatest(), limits.greatest, drift.mean(), limits.mean);
    const bool drifts = drift.greatest() > limits.greatest || drift.mean() > limits.mean;
    if (drift.divergence) {
        Finding finding = judge_divergence(*drift.divergence, pair, figures);
        return drifts ? Finding{Status::kBlocked, pair.subject, "diverges", finding.detail} : finding;
    }
    if (drifts) return {Status::kBlocked, pair.subject, "drifts", figures};
    if (read_the_same(pair)) return {Status::kPassed, pair.subject, "same", figures};
    return {Status::kBlocked, pair.subject, "diverges",
            "the tokens are the same, but the text, the calls or the ending are not"};
}

Finding judge_pair(OutputPair& pair) {
    const Output& before = *pair.baseline;
    const Output& after = *pair.candidate;
    if (!before.error.empty()) {
        return {Status::kInconclusive, pair.subject, "not compared", "the baseline failed: " + before.error};
    }
    if (!after.error.empty()) return {Status::kBlocked, pair.subject, "fails", after.error};
    if (!before.embeddings.empty() || !after.embeddings.empty()) return judge_embeddings(pair);
    const auto lacks_logprobs = [](const Output& output) {
        return output.tokens.empty() && !output.transcript().empty();
    };
    return lacks_logprobs(before) || lacks_logprobs(after) ? judge_texts(pair) : judge_tokens(pair);
}

struct JudgedPair {
    explicit JudgedPair(OutputPair outputs) : pair(std::move(outputs)), finding(judge_pair(pair)) {
        pair.status = finding.status;
    }

    OutputPair pair;
    Finding finding;
};

/// It is enough to match one of the baseline's outputs: its batches may have had a fault, or kernels that round in
/// another way.
JudgedPair judge_client(const RequestResult& before, OutputPair pair) {
    JudgedPair with_alone(pair);
    if (with_alone.pair.status == Status::kPassed) return with_alone;
    for (const Output& batched : before.batched) {
        pair.baseline = &batched;
        if (JudgedPair judged(pair); judged.pair.status == Status::kPassed) return judged;
    }
    return with_alone;
}

/// The worst of the clients' outputs. Who shares a batch is chance, and changes the last bits unless the server is
/// deterministic. So equal bits cannot be demanded, and only figures can tell a sound output from another.
std::optional<JudgedPair> judge_batch(const RequestResult& before, const RequestResult& after,
                                      const Comparison& comparison) {
    const auto is_deterministic = [](const Report& report) {
        const Facts& facts = report.identity.facts;
        return facts.contains("setting.deterministic") && facts.at("setting.deterministic") == "true";
    };
    DriftLimits limits = comparison.policy.limits;
    if (!is_deterministic(comparison.baseline) || !is_deterministic(comparison.candidate)) {
        const auto has_figures = [](const RequestResult& request) {
            const Output& alone = request.as_served();
            return !alone.embeddings.empty() || (request.takes_likeliest && !alone.tokens.empty());
        };
        if (!has_figures(before) || !has_figures(after)) return std::nullopt;
        constexpr DriftLimits kUsual;
        limits = {std::max(limits.greatest, kUsual.greatest), std::max(limits.mean, kUsual.mean),
                  std::max(limits.tie, kUsual.tie)};
    }
    const auto rank = [](const JudgedPair& judged) {
        return std::pair(judged.pair.status, judged.pair.drift.greatest());
    };
    std::optional<JudgedPair> worst;
    for (const Output& batched : after.batched) {
        JudgedPair judged = judge_client(before, {after.id + kInBatch, &after, &before.as_served(), &batched, limits});
        if (!worst || rank(judged) > rank(*worst)) worst = std::move(judged);
    }
    return worst;
}

}  // namespace

Findings judge_outputs(Comparison& comparison) {
    const DriftLimits& limits = comparison.policy.limits;
    Findings findings;
    const auto add = [&](JudgedPair judged) {
        findings.push_back(std::move(judged.finding));
        comparison.outputs.push_back(std::move(judged.pair));
    };
    for (const RequestResult& after : comparison.candidate.requests) {
        const RequestResult* before = counterpart_of(after, comparison.baseline);
        if (before == nullptr) {
            findings.push_back(
                {Status::kPassed, after.id, "new request", "the baseline has none with its id and body"});
            continue;
        }
        add(JudgedPair({after.id, &after, &before->output, &after.output, limits}));
        if (after.served) add(JudgedPair({after.id + kAsServed, &after, &before->as_served(), &*after.served, limits}));
        if (std::optional<JudgedPair> batch = judge_batch(*before, after, comparison)) add(*std::move(batch));
    }
    for (const RequestResult& before : comparison.baseline.requests) {
        if (std::ranges::count(comparison.candidate.requests, before.id, &RequestResult::id) > 0) continue;
        findings.push_back({Status::kPassed, before.id, "dropped", "only the baseline's workload has this request"});
    }
    if (comparison.outputs.empty()) {
        findings.push_back({Status::kInconclusive, "requests", "not compared", "the reports have none in common"});
    }
    return findings;
}

}  // namespace vkserve::promote
