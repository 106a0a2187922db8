// Verdict 4: whether the answers held.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/utf8.h"
#include "server/promote/compare/verdicts.h"

namespace vkserve::promote {
namespace {

/// How far the other side's log probability of a token is from this one, at least.
double distance_to(const DrawnToken& other, const std::string& token, double logprob) {
    std::optional<double> least;
    bool hides_spellings = false;  // llama-server gives control tokens none
    const auto consider = [&](const std::string& spelling, double theirs) {
        if (spelling == token) least = std::min(least.value_or(HUGE_VAL), std::abs(theirs - logprob));
        hides_spellings = hides_spellings || spelling.empty();
    };
    consider(other.token, other.logprob);
    for (const Alternative& alternative : other.top) consider(alternative.token, alternative.logprob);
    if (least || token.empty() || hides_spellings || other.top.empty()) return least.value_or(0);
    return std::max(0.0, logprob - other.top.back().logprob);  // it is no likelier than the last that is listed
}

/// Both follow the same tokens.
double drift_at(const DrawnToken& before, const DrawnToken& after) {
    double drift = 0;
    for (const auto& [one, other] : {std::pair(&before, &after), {&after, &before}}) {
        drift = std::max(drift, distance_to(*other, one->token, one->logprob));
        for (const auto& [token, logprob] : one->top) drift = std::max(drift, distance_to(*other, token, logprob));
    }
    return drift;
}

void follow_tokens(OutputPair& pair) {
    const std::vector<DrawnToken>& before = pair.baseline->tokens;
    const std::vector<DrawnToken>& after = pair.candidate->tokens;
    for (size_t i = 0; i < std::min(before.size(), after.size()) && !pair.divergence; ++i) {
        pair.drift.push_back(drift_at(before[i], after[i]));
        if (before[i].token != after[i].token) pair.divergence = i;
    }
    if (!pair.divergence && before.size() != after.size()) pair.divergence = pair.drift.size();
}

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

Finding judge_embeddings(const OutputPair& pair, const Policy& policy) {
    const std::vector<double>& before = pair.baseline->embedding;
    const std::vector<double>& after = pair.candidate->embedding;
    if (before.size() != after.size()) {
        return {Status::kBlocked, pair.subject, "diverges",
                fmt::format("{} values became {}", before.size(), after.size())};
    }
    double change = 0;
    double length = 0;
    for (size_t i = 0; i < before.size(); ++i) {
        change += (after[i] - before[i]) * (after[i] - before[i]);
        length += before[i] * before[i];
    }
    const double distance = change == 0 ? 0 : std::sqrt(change / length);
    const bool holds = distance <= policy.max_mean_drift;
    return {holds ? Status::kPassed : Status::kBlocked, pair.subject, holds ? "same" : "drifts",
            fmt::format("the embedding moved by {:.2g} of its length (limit {})", distance, policy.max_mean_drift)};
}

Finding judge_divergence(const OutputPair& pair, const Policy& policy, const std::string& drift) {
    const size_t index = *pair.divergence;
    const std::optional<double> gap = gap_at(index, pair);
    const std::string detail = fmt::format(
        "at token {}, {} became {}{}; {}", index + 1, token_at(index, *pair.baseline), token_at(index, *pair.candidate),
        gap ? fmt::format(", {:.2g} apart (limit {})", *gap, policy.max_tie) : "", drift);
    if (gap && *gap < policy.max_tie) return {Status::kPassed, pair.subject, "parts at a tie", detail};
    if (policy.max_tie == 0 || pair.request->takes_likeliest) {
        return {Status::kBlocked, pair.subject, "diverges", detail};
    }
    return {Status::kInconclusive, pair.subject, "diverges",
            detail + "; the log probabilities do not tell how close the sampler's choice was"};
}

Finding judge_pair(OutputPair& pair, const Policy& policy) {
    const Output& before = *pair.baseline;
    const Output& after = *pair.candidate;
    if (!before.error.empty()) {
        return {Status::kInconclusive, pair.subject, "not compared", "the baseline failed: " + before.error};
    }
    if (!after.error.empty()) return {Status::kBlocked, pair.subject, "fails", after.error};
    if (!before.embedding.empty() || !after.embedding.empty()) return judge_embeddings(pair, policy);

    const bool reads_the_same = before.hash() == after.hash() && before.finish == after.finish;
    if (before.tokens.empty() && after.tokens.empty() && reads_the_same) {
        return {Status::kPassed, pair.subject, "same", "the text; there are no log probabilities"};
    }
    const auto lacks_logprobs = [](const Output& output) {
        return output.tokens.empty() && !output.transcript().empty();
    };
    if (lacks_logprobs(before) || lacks_logprobs(after)) {
        if (reads_the_same)
            return {Status::kPassed, pair.subject, "same", "the text; one side has no log probabilities"};
        return {policy.max_tie == 0 ? Status::kBlocked : Status::kInconclusive, pair.subject, "diverges",
                "the text differs, and there are no log probabilities to tell whether at a tie"};
    }

    follow_tokens(pair);
    if (reads_the_same) pair.divergence.reset();  // servers differ in how they list an end token
    const std::vector<double>& all = pair.drift;
    const double greatest = all.empty() ? 0 : std::ranges::max(all);
    const double mean = all.empty() ? 0 : std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
    const std::string drift =
        fmt::format("over {} tokens the drift is at most {:.2g} (limit {}), and {:.2g} on average (limit {})",
                    all.size(), greatest, policy.max_drift, mean, policy.max_mean_drift);
    const bool drifts = greatest > policy.max_drift || mean > policy.max_mean_drift;
    if (pair.divergence) {
        Finding finding = judge_divergence(pair, policy, drift);
        return drifts ? Finding{Status::kBlocked, pair.subject, "diverges", finding.detail} : finding;
    }
    if (drifts) return {Status::kBlocked, pair.subject, "drifts", drift};
    if (reads_the_same) return {Status::kPassed, pair.subject, "same", drift};
    return {Status::kBlocked, pair.subject, "diverges",
            "the tokens are the same, but the text, the calls or the ending are not"};
}

}  // namespace

Findings judge_outputs(Comparison& comparison) {
    Findings findings;
    const auto add = [&](OutputPair pair, Status worst) {
        Finding& finding = findings.emplace_back(judge_pair(pair, comparison.policy));
        pair.status = finding.status = std::min(finding.status, worst);
        comparison.outputs.push_back(std::move(pair));
    };
    for (const RequestResult& after : comparison.candidate.requests) {
        const RequestResult* before = counterpart_of(after, comparison.baseline);
        if (before == nullptr) {
            findings.push_back({Status::kPassed, after.id, "not compared", "the baseline has no such request"});
            continue;
        }
        add({after.id, &after, &before->output, &after.output}, Status::kBlocked);
        if (!after.served) continue;
        const Output& served = before->served ? *before->served : before->output;
        add({after.id + ", as served", &after, &served, &*after.served}, blame_candidate(comparison));
    }
    if (comparison.outputs.empty()) {
        findings.push_back({Status::kInconclusive, "requests", "not compared", "the reports have none in common"});
    }
    return findings;
}

}  // namespace vkserve::promote
