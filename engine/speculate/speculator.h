#pragma once

#include <bit>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/schedule/scheduler.h"
#include "engine/speculate/drafter.h"
#include "engine/speculate/ledger.h"
#include "engine/speculate/lengths.h"
#include "engine/speculate/lookup.h"
#include "engine/speculate/odds.h"
#include "engine/speculate/options.h"

namespace vkserve::speculate {

/// Decides which streams get drafts, from where and how long, and hands those to the scheduler. Whatever it decides,
/// the scheduler keeps only tokens that the model drew itself: this class can change the speed and nothing else.
///
/// A draft starts from its stream's latest token, so a step with drafts cannot overlap with the one before. While no
/// draft is worth that, steps overlap as they do without speculation.
class Speculator {
public:
    using Clock = std::function<double()>;  // in seconds

    /// Null if drafts could come from nowhere. The runner and the scheduler must outlive it.
    static std::unique_ptr<Speculator> make(const Options& options, Runner& runner, schedule::Scheduler& scheduler,
                                            Clock clock);

    Speculator(const Options& options, Runner& runner, schedule::Scheduler& scheduler, Clock clock);

    /// Before each Scheduler::plan(). Returns false if that is to be left out, until the step in flight is applied.
    [[nodiscard]] bool prepare_step();

    void note_submitted(std::span<const Chunk> step);

    /// With all the scheduler's updates, and whether a step has just been applied.
    void note_updates(std::span<const schedule::Update> updates, bool of_step);

    /// The thread has spent time on something else than steps.
    void note_interruption() { ledger_.restart(clock_()); }

private:
    /// Odds for each kind of guess: a computed one, and then copied ones by the length of their match.
    struct Record {
        static constexpr size_t kKinds = std::bit_width(kLongestMatch - 1) + 1;

        explicit Record(double memory) : kinds(kKinds, Odds(memory)) {}
        std::vector<Odds> kinds;
    };

    struct Tracker {
        Record record;
        Lookup lookup;
        bool draft_is_computed = false;  // its latest
        bool is_being_read = false;      // see Ledger::allows_reading()
        uint32_t generated = 0;          // tokens
        /// Tokens for which it gets no draft, as its constraint could not look ahead. That doubles each time.
        uint32_t rest = 0;
        uint32_t latest_rest = 0;
    };

    struct Choice {
        std::vector<Offer> offers;  // for each stream
        Lengths lengths;
    };

    Tracker& tracker_of(const Stream& stream);
    void learn(Tracker& tracker, size_t kind, bool was_right);
    void learn(Tracker& tracker, const schedule::Update& update);
    [[nodiscard]] double chance(const Tracker& tracker, size_t kind) const;
    Offer copied_offer(const Stream& stream);
    Offer computed_offer(const Stream& stream);
    bool is_worth_reading(const Stream& stream, const Prices& prices, double speedup);
    std::optional<Choice> choose(std::span<const Stream> streams, const std::optional<Prices>& prices);
    void propose(std::span<const Stream> streams, const Choice& choice, Ledger::Round& round);
    void compute_drafts(std::vector<Order> orders, Ledger::Round& round);

    const Options options_;
    const uint32_t vocabulary_;
    schedule::Scheduler& scheduler_;
    const Clock clock_;
    const std::unique_ptr<Drafter> drafter_;  // or null
    Ledger ledger_;
    Record record_;        // of all requests, which a new one starts from
    double usual_answer_;  // tokens, of late
    std::unordered_map<schedule::RequestId, Tracker> trackers_;

    // Of the step being prepared.
    Load load_;
    std::optional<Ledger::Round> round_;
    bool has_waited_ = false;
};

}  // namespace vkserve::speculate
