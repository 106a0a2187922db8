#include "engine/speculate/ledger.h"

#include <algorithm>
#include <utility>

namespace vkserve::speculate {

double Ledger::Stalls::without(double time, double foreseen) {
    constexpr uint32_t kCalmBefore = 8;
    const double most = (3 * foreseen) + 4;
    if (time > most) return std::exchange(calm_, 0) >= kCalmBefore ? most : time;
    calm_ = std::min(calm_ + 1, kCalmBefore);
    return time;
}

void Ledger::restart(double now) {
    since_ = now;
    for (Flight& flight : flights_) flight.follows_its_like = flight.only_streams = false;
}

void Ledger::note_submitted(std::span<const Chunk> step, Load load, std::optional<Round> round) {
    Flight flight{.load = load, .only_streams = step.size() == load.streams, .round = round};
    flight.is_plain = flight.only_streams;
    for (const Chunk& chunk : step) {
        flight.is_plain &= chunk.tokens.size() == 1;
        flight.draft_tokens += chunk.draws - 1;
    }
    flight.follows_its_like = !flights_.empty() && are_alike(flights_.back(), flight);
    flights_.push_back(flight);
}

// A runner may do a step's work when it is submitted, or when it is collected. So the time between two ends is that of
// one step only in the middle of a run of like steps, or for a step that was alone.
void Ledger::note_applied(uint32_t tokens, double now) {
    const Flight flight = flights_.front();
    flights_.pop_front();
    const double seconds = now - std::exchange(since_, now);
    costs_.count_step();
    if (flight.follows_its_like && !flights_.empty() && are_alike(flight, flights_.front())) {
        costs_.note_plain(flight.load, seconds);
    }
    if (flight.round) settle(flight, *flight.round, tokens, seconds);
    if (for_rounds_) earn(kShareForRounds * seconds, kShareForReading * seconds);
}

void Ledger::settle(const Flight& flight, const Round& round, uint32_t tokens, double seconds) {
    const uint32_t streams = flight.load.streams;
    plain_seconds_ = round.plain_seconds;
    if (!for_rounds_) for_rounds_ = kOpeningBalance * plain_seconds_;
    pay_for_reading(round);

    // Beside a prompt, the drafts' rows cannot be timed. A row there costs at most its share of a plain step.
    const bool is_timed = flight.only_streams && flights_.empty();
    double verifying = is_timed ? (seconds - round.reading - round.drafting) / plain_seconds_
                                : static_cast<double>(streams + flight.draft_tokens) / streams;
    if (is_timed && flight.draft_tokens > 0) {
        verifying = stalls_in_verifying_.without(verifying, round.price);
        costs_.note_verifying(streams, flight.draft_tokens, verifying);
    }
    double drafting = 0;
    if (round.passes > 0) {
        drafting = stalls_in_drafting_.without(round.drafting / plain_seconds_, round.price);
        costs_.note_pass(streams, drafting / round.passes);
    }

    const double gain = plain_seconds_ * ((static_cast<double>(tokens) / streams) - drafting - verifying);
    const double repaid = std::max(std::min(gain / 2, -for_reading_), 0.0);
    earn(gain - repaid, repaid);
}

// The rounds' account takes what it can spare, so that a debt from one long text holds up no short one.
void Ledger::pay_for_reading(const Round& round) {
    if (round.read_tokens == 0) return;
    const double foreseen = costs_.reading_seconds() * round.read_tokens / plain_seconds_;
    const double seconds = plain_seconds_ * stalls_in_reading_.without(round.reading / plain_seconds_, foreseen);
    costs_.note_reading(round.read_tokens, seconds);
    const double spared = std::clamp(for_rounds_.value_or(0) / 2, 0.0, seconds);
    earn(-spared, spared - seconds);
}

void Ledger::earn(double for_rounds, double for_reading) {
    const double balance = for_rounds_.value_or(0) + for_rounds;
    const double surplus = std::max(balance - (kMostSavedForRounds * plain_seconds_), 0.0);
    for_rounds_ = balance - surplus;
    for_reading_ = std::min(for_reading_ + for_reading + surplus, kMostSavedForReading * plain_seconds_);
}

}  // namespace vkserve::speculate
