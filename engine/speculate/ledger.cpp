#include "engine/speculate/ledger.h"

#include <algorithm>
#include <utility>

namespace vkserve::speculate {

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
    if (round.passes > 0) costs_.note_pass(streams, round.drafting / round.passes / plain_seconds_);

    // Beside a prompt, the drafts' rows cannot be timed. A row there costs at most its share of a plain step.
    double spent = round.drafting + (plain_seconds_ * (streams + flight.draft_tokens) / streams);
    if (flight.only_streams && flights_.empty()) {
        spent = seconds - round.reading;
        if (flight.draft_tokens > 0) {
            costs_.note_verifying(streams, flight.draft_tokens, (spent - round.drafting) / plain_seconds_);
        }
    }
    earn((plain_seconds_ * tokens / streams) - spent, -round.reading);
}

void Ledger::earn(double for_rounds, double for_reading) {
    const double balance = for_rounds_.value_or(0) + for_rounds;
    const double surplus = std::max(balance - (kMostSavedForRounds * plain_seconds_), 0.0);
    for_rounds_ = balance - surplus;
    for_reading_ = std::min(for_reading_ + for_reading + surplus, kMostSavedForReading * plain_seconds_);
}

}  // namespace vkserve::speculate
