#include "engine/speculate/speculator.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace vkserve::speculate {
namespace {

constexpr size_t kComputed = 0;  // see Record

// In guesses.
constexpr double kRequestMemory = 48;
constexpr double kServerMemory = 256;

// Only a round shows how good computed guesses are. So their odds start high, and drift back there between rounds.
constexpr double kHopeForComputed = 0.9;
constexpr double kKeptInAStep = 0.998;

constexpr double kLeastChance = 0.05;
constexpr double kLeastSpeedup = 1.03;  // less is within the error of the prices

/// So many unread tokens are left to a round's first pass, where they cost little more than one.
constexpr uint32_t kShortBacklog = 64;

constexpr double kFirstUsualAnswer = 256;
constexpr double kNewestAnswerShare = 0.1;

constexpr uint32_t kFirstRest = 16;  // see Tracker

size_t kind_of_match(uint32_t matched) { return std::bit_width(std::min(matched, kLongestMatch) - 1); }

/// A copied guess is taken to be the better the longer its match, until guesses have been counted.
double hope_for(size_t kind) {
    const double matched = std::exp2(static_cast<double>(kind));
    return kind == kComputed ? kHopeForComputed : matched / (matched + 6);
}

double first_chance(const Offer& offer) { return offer.chances.empty() ? 0 : offer.chances.front(); }

std::unique_ptr<Drafter> drafter_of(Runner& runner) {
    if (Runner* small = runner.draft_runner()) return make_model_drafter(*small);
    return runner.limits().predicts ? make_layer_drafter(runner) : nullptr;
}

}  // namespace

std::unique_ptr<Speculator> Speculator::make(const Options& options, Runner& runner, schedule::Scheduler& scheduler,
                                             Clock clock) {
    const bool has_source = options.looks_up || runner.draft_runner() != nullptr || runner.limits().predicts;
    if (!has_source || runner.limits().draft_tokens == 0) return nullptr;
    return std::make_unique<Speculator>(options, runner, scheduler, std::move(clock));
}

Speculator::Speculator(const Options& options, Runner& runner, schedule::Scheduler& scheduler, Clock clock)
    : options_(options),
      vocabulary_(runner.vocabulary()),
      scheduler_(scheduler),
      clock_(std::move(clock)),
      drafter_(drafter_of(runner)),
      record_(kServerMemory),
      usual_answer_(kFirstUsualAnswer) {}

bool Speculator::prepare_step() {
    if (!scheduler_.may_plan()) return true;
    const std::vector<Stream> streams = scheduler_.streams();
    const bool is_between_steps = scheduler_.steps_in_flight() == 0;
    if (is_between_steps && streams.empty()) note_interruption();  // it may have slept
    load_ = {static_cast<uint32_t>(streams.size())};
    for (const Stream& stream : streams) load_.positions += stream.tokens.size();

    const std::optional<Prices> prices = ledger_.prices(load_);
    const std::optional<Choice> choice = choose(streams, prices);
    if (!is_between_steps) {
        has_waited_ = choice.has_value();
        return !has_waited_;
    }
    Ledger::Round round{.plain_seconds = prices ? prices->plain_seconds : 0};
    if (choice) propose(streams, *choice, round);
    const bool had_waited = std::exchange(has_waited_, false);
    round_ = prices && (choice || had_waited) ? std::optional(round) : std::nullopt;
    return true;
}

void Speculator::note_submitted(std::span<const Chunk> step) {
    ledger_.note_submitted(step, load_, std::exchange(round_, std::nullopt));
}

void Speculator::note_updates(std::span<const schedule::Update> updates, bool of_step) {
    uint32_t tokens = 0;
    for (const schedule::Update& update : updates) {
        tokens += update.drawn ? 1 : 0;
        const auto found = trackers_.find(update.id);
        if (found == trackers_.end()) continue;
        learn(found->second, update);
        if (!update.finish) continue;
        usual_answer_ = std::lerp(usual_answer_, found->second.generated, kNewestAnswerShare);
        trackers_.erase(found);
    }
    if (!of_step) return;
    ledger_.note_applied(tokens, clock_());
    record_.kinds[kComputed].fade(kKeptInAStep);
    for (auto& [id, tracker] : trackers_) tracker.record.kinds[kComputed].fade(kKeptInAStep);
}

Speculator::Tracker& Speculator::tracker_of(const Stream& stream) {
    const auto found = trackers_.find(stream.id);
    if (found != trackers_.end()) return found->second;
    return trackers_.emplace(stream.id, Tracker{Record(kRequestMemory)}).first->second;
}

void Speculator::learn(Tracker& tracker, size_t kind, bool was_right) {
    tracker.record.kinds[kind].add(was_right);
    record_.kinds[kind].add(was_right);
}

void Speculator::learn(Tracker& tracker, const schedule::Update& update) {
    const auto [drafted, accepted, lacked_mask] = update.draft;
    for (uint32_t i = 0; tracker.draft_is_computed && i < std::min(drafted, accepted + 1); ++i) {
        learn(tracker, kComputed, i < accepted);
    }
    if (update.drawn) ++tracker.generated;
    if (update.drawn && tracker.rest > 0) --tracker.rest;
    if (lacked_mask) tracker.rest = tracker.latest_rest = std::max(2 * tracker.latest_rest, kFirstRest);
}

double Speculator::chance(const Tracker& tracker, size_t kind) const {
    return tracker.record.kinds[kind].chance(record_.kinds[kind].chance(hope_for(kind)));
}

// Every token shows whether a copied guess would have been right, so these odds cost no round.
Offer Speculator::copied_offer(const Stream& stream) {
    if (!options_.looks_up) return {};
    Tracker& tracker = tracker_of(stream);
    tracker.lookup.follow(stream.tokens,
                          [&](uint32_t matched, bool was_right) { learn(tracker, kind_of_match(matched), was_right); });
    const uint32_t matched = tracker.lookup.matched();
    if (tracker.rest > 0 || matched == 0 || matched + stream.pending < options_.least_match) return {};
    Offer offer;
    double so_far = 1;
    for (uint32_t i = 0; offer.chances.size() < std::min(stream.room, options_.most_copied); ++i) {
        so_far *= chance(tracker, kind_of_match(matched + i));
        if (so_far < kLeastChance && !options_.is_fixed) break;
        if (i >= stream.pending) offer.chances.push_back(so_far);
    }
    return offer;
}

Offer Speculator::computed_offer(const Stream& stream) {
    if (!drafter_) return {};
    const Tracker& tracker = tracker_of(stream);
    if (tracker.rest > 0) return {};
    Offer offer{.is_computed = true};
    const double each = chance(tracker, kComputed);
    double so_far = 1;
    for (uint32_t left = std::min(drafter_->room(stream), options_.most_computed); left > 0; --left) {
        so_far *= each;
        if (so_far < kLeastChance && !options_.is_fixed) break;
        offer.chances.push_back(so_far);
    }
    return offer;
}

// An answer is taken to be as long as usual, or once it is half that long, to go on for as long again.
bool Speculator::is_worth_reading(const Stream& stream, const Prices& prices, double speedup) {
    const uint32_t unread = drafter_->unread(stream);
    if (unread <= kShortBacklog) return true;
    const Tracker& tracker = tracker_of(stream);
    const double price = unread * prices.read_token;
    const double to_come =
        std::min<double>(std::max<double>(usual_answer_ - tracker.generated, tracker.generated), stream.left);
    const double gain = to_come * (1 - (1 / speedup)) / load_.streams;
    return gain > price && (tracker.is_being_read || ledger_.allows_reading(unread));
}

// Passes may be too dear for any stream, so copies alone are weighed against the likelier source for each.
std::optional<Speculator::Choice> Speculator::choose(std::span<const Stream> streams,
                                                     const std::optional<Prices>& prices) {
    if (streams.empty()) return std::nullopt;
    Choice copies;
    for (const Stream& stream : streams) copies.offers.push_back(copied_offer(stream));
    if (!options_.is_fixed && (!prices || !ledger_.allows_rounds())) return std::nullopt;
    Choice mixed = copies;
    for (size_t i = 0; drafter_ && i < streams.size(); ++i) {
        Offer computed = computed_offer(streams[i]);
        if (first_chance(computed) > first_chance(mixed.offers[i])) mixed.offers[i] = std::move(computed);
    }
    const uint32_t most_tokens = scheduler_.limits().draft_tokens;
    if (options_.is_fixed) {
        mixed.lengths = longest_lengths(mixed.offers, most_tokens);
        return mixed;
    }
    copies.lengths = choose_lengths(copies.offers, *prices, most_tokens);
    if (drafter_) mixed.lengths = choose_lengths(mixed.offers, *prices, most_tokens);
    bool has_changed = false;
    for (size_t i = 0; i < streams.size(); ++i) {
        if (!mixed.offers[i].is_computed || is_worth_reading(streams[i], *prices, mixed.lengths.speedup)) continue;
        mixed.offers[i] = copies.offers[i];
        has_changed = true;
    }
    if (has_changed) mixed.lengths = choose_lengths(mixed.offers, *prices, most_tokens);
    Choice& best = mixed.lengths.speedup > copies.lengths.speedup ? mixed : copies;
    return best.lengths.speedup >= kLeastSpeedup ? std::optional(std::move(best)) : std::nullopt;
}

void Speculator::propose(std::span<const Stream> streams, const Choice& choice, Ledger::Round& round) {
    round.price = choice.lengths.price;
    std::vector<uint32_t> lengths = choice.lengths.tokens;
    for (size_t i = 0; i < streams.size(); ++i) {
        if (lengths[i] > 0) lengths[i] = scheduler_.make_draft_room(streams[i].id, lengths[i]);
    }
    const std::vector<Stream> with_pages = scheduler_.streams();
    std::vector<Order> orders;
    for (size_t i = 0; i < with_pages.size(); ++i) {
        if (lengths[i] == 0) continue;
        const Stream& stream = with_pages[i];
        Tracker& tracker = tracker_of(stream);
        tracker.draft_is_computed = choice.offers[i].is_computed;
        if (tracker.draft_is_computed) {
            orders.push_back({stream, lengths[i]});
        } else {
            scheduler_.propose(stream.id, tracker.lookup.draft(stream.tokens, lengths[i]));
        }
    }
    if (!orders.empty()) compute_drafts(std::move(orders), round);
}

// A long text is read a step at a time, so that the other streams keep flowing.
void Speculator::compute_drafts(std::vector<Order> orders, Ledger::Round& round) {
    const auto is_far_behind = [this](const Order& order) { return drafter_->unread(order.stream) > kShortBacklog; };
    const double start = clock_();
    if (std::ranges::any_of(orders, is_far_behind)) round.read_tokens = drafter_->read(orders);
    for (const Order& order : orders) tracker_of(order.stream).is_being_read = is_far_behind(order);
    std::erase_if(orders, is_far_behind);
    round.reading = clock_() - start;
    if (orders.empty()) return;

    std::ranges::stable_sort(orders, std::greater(), &Order::tokens);
    std::vector<Draft> drafts = drafter_->draft(orders);
    for (size_t i = 0; i < orders.size(); ++i) {
        const auto is_unknown = [this](Token token) { return token < 0 || std::cmp_greater_equal(token, vocabulary_); };
        drafts[i].erase(std::ranges::find_if(drafts[i], is_unknown), drafts[i].end());
        scheduler_.propose(orders[i].stream.id, std::move(drafts[i]));
    }
    round.passes = orders.front().tokens;
    round.drafting = clock_() - start - round.reading;
}

}  // namespace vkserve::speculate
