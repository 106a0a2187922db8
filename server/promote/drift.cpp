#include "server/promote/drift.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

double relative_distance(const std::vector<double>& before, const std::vector<double>& after) {
    if (before.size() != after.size()) return HUGE_VAL;
    double change = 0;
    double length = 0;
    for (size_t i = 0; i < before.size(); ++i) {
        change += (after[i] - before[i]) * (after[i] - before[i]);
        length += before[i] * before[i];
    }
    const double distance = change == 0 ? 0 : std::sqrt(change / length);
    return std::isnan(distance) ? HUGE_VAL : distance;
}

}  // namespace

double Drift::greatest() const { return at.empty() ? 0 : std::ranges::max(at); }

double Drift::mean() const {
    return std::reduce(at.begin(), at.end()) / static_cast<double>(std::max<size_t>(at.size(), 5));
}

Drift drift_between(const Output& before, const Output& after) {
    Drift drift;
    for (size_t i = 0; i < std::min(before.tokens.size(), after.tokens.size()) && !drift.divergence; ++i) {
        drift.at.push_back(drift_at(before.tokens[i], after.tokens[i]));
        if (before.tokens[i].token != after.tokens[i].token) drift.divergence = i;
    }
    if (!drift.divergence && before.tokens.size() != after.tokens.size()) drift.divergence = drift.at.size();
    return drift;
}

double embedding_distance(const Output& before, const Output& after) {
    if (before.embeddings.size() != after.embeddings.size()) return HUGE_VAL;
    double greatest = 0;
    for (size_t i = 0; i < before.embeddings.size(); ++i) {
        greatest = std::max(greatest, relative_distance(before.embeddings[i], after.embeddings[i]));
    }
    return greatest;
}

}  // namespace vkserve::promote
