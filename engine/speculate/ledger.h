#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include "engine/schedule/runner.h"
#include "engine/speculate/step_costs.h"

namespace vkserve::speculate {

/// Times the steps, and keeps the accounts that bound what speculation can lose. Times are in seconds.
///
/// Each account earns a share of all the time that steps take, and both earn what rounds gain on plain steps. One pays
/// for rounds that lose. The other pays for a draft model's reading of long texts, whose gain comes later.
class Ledger {
public:
    static constexpr double kShareForRounds = 0.015;
    static constexpr double kShareForReading = 0.005;
    // In plain steps. Without a limit on savings, old gains would excuse any new loss.
    static constexpr double kOpeningBalance = 8;
    static constexpr double kMostSavedForRounds = 32;
    static constexpr double kMostSavedForReading = 256;

    /// What was done for a step that had to wait for the one before it.
    struct Round {
        double plain_seconds = 0;
        double price = 1;  // as foreseen, in plain steps
        uint32_t passes = 0;
        double drafting = 0;
        uint32_t read_tokens = 0;
        double reading = 0;
    };

    [[nodiscard]] std::optional<Prices> prices(Load load) const { return costs_.prices(load); }
    [[nodiscard]] bool allows_rounds() const { return for_rounds_.value_or(0) >= 0; }
    /// One that has begun may go on in debt.
    [[nodiscard]] bool allows_reading(uint32_t tokens) const {
        return for_reading_ >= 0 || tokens * costs_.reading_seconds() <= for_rounds_.value_or(0) / 2;
    }

    /// The time up to `now` was not that of any step.
    void restart(double now);

    /// `load` is that of the scheduler's streams, just before it planned the step.
    void note_submitted(std::span<const Chunk> step, Load load, std::optional<Round> round);

    /// The oldest step has given so many tokens.
    void note_applied(uint32_t tokens, double now);

private:
    /// Paying for a stall of the host would stop drafts for a long while. A time counts as one if it is far longer than
    /// was foreseen and those before it were not. Otherwise it is what the work costs.
    class Stalls {
    public:
        /// The part of `time` that counts. All three are in plain steps.
        double without(double time, double foreseen);

    private:
        uint32_t calm_ = 0;  // of the latest times
    };

    struct Flight {
        Load load;
        bool only_streams = false;
        bool is_plain = false;          // a row for each stream
        bool follows_its_like = false;  // which was still in flight
        uint32_t draft_tokens = 0;
        std::optional<Round> round;
    };

    static bool are_alike(const Flight& first, const Flight& second) {
        return first.is_plain && second.is_plain && first.load.streams == second.load.streams;
    }
    void settle(const Flight& flight, const Round& round, uint32_t tokens, double seconds);
    void pay_for_reading(const Round& round);
    void earn(double for_rounds, double for_reading);

    StepCosts costs_;
    Stalls stalls_in_verifying_, stalls_in_drafting_, stalls_in_reading_;
    std::deque<Flight> flights_;
    double since_ = 0;                  // the end of the previous step
    double plain_seconds_ = 0;          // of the latest round
    std::optional<double> for_rounds_;  // opened by the first
    double for_reading_ = 0;
};

}  // namespace vkserve::speculate
