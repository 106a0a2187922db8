#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace vkserve::speculate {

/// The sequences that decode in a step.
struct Load {
    uint32_t streams = 0;
    uint64_t positions = 0;  // in all of them
};

/// What a *round* of drafting and verifying takes under one load, in plain steps.
struct Prices {
    struct Point {
        double draft_tokens;
        double extra;  // beyond a plain step
    };

    double plain_seconds = 0;
    double pass = 0;                // of the draft model or the prediction layer
    double read_token = 0;          // by the draft model, in a long text
    std::vector<Point> verifying;   // by rising tokens, from none
    uint32_t most_tokens = 0;       // any more are too far from what has been timed
    uint32_t most_with_passes = 0;  // fewer until a pass has been timed, as the first reads each stream's backlog

    [[nodiscard]] double of_round(uint32_t draft_tokens, uint32_t passes) const;
};

/// The measured times of steps. A price that is not measured again sinks, so that one slow step cannot rule a length
/// out for good: sooner or later it looks worth another try.
class StepCosts {
public:
    /// The clock of all ages here.
    void count_step() { ++steps_; }

    /// For a step that overlapped with its neighbours, as plain decoding does.
    void note_plain(Load load, double seconds);

    // These take times in plain steps.
    void note_verifying(uint32_t streams, uint32_t draft_tokens, double time);
    void note_pass(uint32_t streams, double time);

    void note_reading(uint32_t tokens, double seconds);
    /// For a token; 0 before the first.
    [[nodiscard]] double reading_seconds() const { return reading_.time; }

    /// None until plain steps of such a load have been timed, and again once that is long ago.
    [[nodiscard]] std::optional<Prices> prices(Load load) const;

private:
    struct Plain {
        uint64_t positions = 0;
        uint64_t noted_at = 0;
        double latest = 0;
        double previous = 0;  // 0: there has been only one
    };

    struct Price {
        double draft_tokens = 0;
        double time = 0;
        uint64_t noted_at = 0;  // 0: never
    };

    struct Rounds {
        Price pass;
        std::map<uint32_t, Price> verifying;  // by the bit width of the draft tokens
    };

    [[nodiscard]] bool is_current(const Plain& plain, Load load) const;
    /// From 1 for what has just been noted, towards 0.
    [[nodiscard]] double freshness(const Price& price) const;
    void update(Price& price, double draft_tokens, double time) const;

    uint64_t steps_ = 1;
    std::map<uint32_t, Plain> plain_;    // by streams
    std::map<uint32_t, Rounds> rounds_;  // by their bit width
    Price reading_;                      // of a token, in seconds
};

}  // namespace vkserve::speculate
