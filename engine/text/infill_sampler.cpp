#include "engine/text/infill_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "engine/base/error.h"

namespace vkserve {
namespace {

using Candidate = InfillSampler::Candidate;

// These two are llama-server's figures, so that an editor's suggestions are as long as its users are used to.
constexpr double kWeightOfEnding = 3;  // for each candidate
constexpr double kLeastShareOfText = 0.2;

constexpr double kAnyShare = std::numeric_limits<double>::infinity();

void normalise(std::vector<Candidate>& candidates) {
    double total = 0;
    for (const Candidate& candidate : candidates) total += candidate.share;
    for (Candidate& candidate : candidates) candidate.share /= total;
}

}  // namespace

InfillSampler::InfillSampler(const Tokenizer& tokenizer, Sampling sampling, std::vector<Token> ends_of_gap)
    : tokenizer_(&tokenizer), sampling_(std::move(sampling)), ends_of_gap_(std::move(ends_of_gap)) {
    if (tokenizer.end_tokens().empty()) fail("the 'infill' sampler needs a model with an end token");
}

std::vector<Candidate> InfillSampler::odds(const Logprobs& likeliest) const {
    Candidates candidates = filtered(likeliest);
    double ending = 0;
    for (const Candidate& candidate : candidates) ending += ends(candidate) ? candidate.share : 0;
    if (ending * kWeightOfEnding * static_cast<double>(candidates.size()) > 1 - ending) {
        drop_text_below(kAnyShare, candidates);
        return candidates;
    }

    Candidates leaders = joined(candidates);
    const size_t texts = drop_text_below(kLeastShareOfText, leaders);
    if (texts == 0) return {{tokenizer_->end_tokens().front(), 1}};
    drop_text_below(1.0 / static_cast<double>(texts + 1), leaders);  // those far behind the rest
    std::erase_if(candidates, [&](const Candidate& candidate) {
        return std::ranges::find(leaders, candidate.token, &Candidate::token) == leaders.end();
    });
    normalise(candidates);
    return candidates;
}

Token InfillSampler::operator()(const Logprobs& likeliest, uint32_t position) const {
    const Candidates candidates = odds(likeliest);
    if (candidates.size() == 1) return candidates.front().token;
    std::seed_seq seeds{static_cast<uint32_t>(sampling_.seed), static_cast<uint32_t>(sampling_.seed >> 32), position};
    double rest = static_cast<double>(std::mt19937(seeds)()) * 0x1p-32;
    for (const Candidate& candidate : candidates) {
        rest -= candidate.share;
        if (rest < 0) return candidate.token;
    }
    return candidates.front().token;  // the shares were rounded
}

bool InfillSampler::ends(const Candidate& candidate) const {
    return tokenizer_->ends_generation(candidate.token) || std::ranges::count(ends_of_gap_, candidate.token) > 0;
}

/// Top-k, top-p, min-p and the temperature. The likeliest is first, and always stays.
std::vector<Candidate> InfillSampler::filtered(const Logprobs& likeliest) const {
    if (sampling_.temperature <= 0) return {{likeliest.top.front().token, 1}};
    Candidates candidates;
    for (const auto& [token, logprob] : likeliest.top) {
        if (token >= 0) candidates.push_back({token, std::exp(double{logprob})});
        if (candidates.size() == sampling_.top_k) break;
    }
    normalise(candidates);

    const double best = candidates.front().share;
    double covered = best;
    auto end = candidates.begin() + 1;
    for (; end != candidates.end() && covered < sampling_.top_p && end->share >= best * sampling_.min_p; ++end) {
        covered += end->share;
    }
    candidates.erase(end, candidates.end());
    for (Candidate& each : candidates) each.share = std::pow(each.share / best, 1.0 / sampling_.temperature);
    normalise(candidates);
    return candidates;
}

std::vector<Candidate> InfillSampler::joined(const Candidates& candidates) const {
    const auto text_of = [this](const Candidate& candidate) {
        return ends(candidate) || tokenizer_->is_control(candidate.token) ? std::string_view()
                                                                          : tokenizer_->bytes(candidate.token);
    };
    Candidates leaders;
    for (const Candidate& candidate : candidates) {
        const std::string_view text = text_of(candidate);
        const auto leader = std::ranges::find_if(leaders, [&](const Candidate& likelier) {
            const std::string_view other = text_of(likelier);
            return !text.empty() && !other.empty() && (text.starts_with(other) || other.starts_with(text));
        });
        if (leader == leaders.end()) {
            leaders.push_back(candidate);
        } else {
            leader->share += candidate.share;
        }
    }
    return leaders;
}

size_t InfillSampler::drop_text_below(double least, Candidates& candidates) const {
    std::erase_if(candidates, [&](const Candidate& candidate) { return !ends(candidate) && candidate.share < least; });
    normalise(candidates);
    return std::ranges::count_if(candidates, [this](const Candidate& candidate) { return !ends(candidate); });
}

}  // namespace vkserve
