#include "engine/grammar/schema/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "engine/grammar/pattern/pattern.h"

namespace vkserve::grammar {
namespace {

using State = AutomatonRules::State;

/// A number as a schema's author would have written it.
struct Decimal {
    bool negative;
    std::string whole;
    std::string fraction;  // does not end in 0

    explicit Decimal(Number value) : negative(value < 0) {
        const Number size = std::abs(value);
        if (size == std::floor(size)) {
            whole = fmt::format("{:.0f}", size);
            return;
        }
        std::array<char, 400> buffer{};
        const char* end = std::to_chars(buffer.begin(), buffer.end(), double(size), std::chars_format::fixed).ptr;
        const std::string_view text(buffer.data(), end);
        whole = text.substr(0, text.find('.'));
        fraction = text.substr(whole.size() + 1);
    }

    /// Without the point and leading zeros.
    [[nodiscard]] std::string digits() const {
        const std::string all = whole + fraction;
        return all.substr(std::min(all.find_first_not_of('0'), all.size()));
    }
};

// The symbols of the automata below, after the ten digits. They take for granted that the text is a number.
constexpr size_t kMinus = 10;
constexpr size_t kPoint = 11;
constexpr size_t kOther = 12;

std::vector<CodeSet> number_symbols() {
    constexpr std::u32string_view kCharacters = U"0123456789-.";
    std::vector<CodeSet> symbols;
    for (const char32_t code : kCharacters) symbols.push_back(CodeSet::range(code, code));
    symbols.push_back(~CodeSet::of(kCharacters));
    return symbols;
}

/// The numbers that lie above the bound if `side` is 1, or below if it is -1.
TextAutomaton beyond(Bound bound, int side, Budget& budget) {
    // A reader rounds to a double, so 0.99999999999999999 is not below 1. The next double inward is the true bound.
    if (bound.exclusive && bound.value != 0 && std::abs(bound.value) <= 0x1p52) {
        bound = {std::nextafter(static_cast<double>(bound.value), side * HUGE_VAL), false};
    }
    const Decimal limit(bound.value);
    enum : uint32_t { kNegative, kInFraction, kPlace, kOrder };  // a state's fields
    enum : uint32_t { kSmaller, kEqual, kLarger };               // of the digits so far, beside the limit's

    AutomatonRules rules{.symbols = number_symbols(), .start = {0, 0, 0, kEqual}};
    const auto end_whole_part = [&](State& state) {
        if (state[kPlace] != limit.whole.size())
            state[kOrder] = state[kPlace] < limit.whole.size() ? kSmaller : kLarger;
        state[kInFraction] = 1;
        state[kPlace] = 0;
    };
    rules.step = [&](State& state, size_t symbol) {
        if (symbol == kMinus) state[kNegative] = 1;
        if (symbol == kPoint && state[kInFraction] == 0) end_whole_part(state);
        if (symbol >= kMinus) return symbol != kOther;
        const std::string& digits = state[kInFraction] != 0 ? limit.fraction : limit.whole;
        const size_t digit = state[kPlace] < digits.size() ? digits[state[kPlace]] - '0' : 0;
        if (state[kOrder] == kEqual && symbol != digit) state[kOrder] = symbol < digit ? kSmaller : kLarger;
        const bool is_decided = state[kInFraction] != 0 && state[kOrder] != kEqual;
        state[kPlace] = is_decided ? 0 : std::min<size_t>(state[kPlace] + 1, digits.size() + 1);
        return true;
    };
    rules.accepts = [&](State state) {
        if (state[kInFraction] == 0) end_whole_part(state);
        if (state[kOrder] == kEqual && state[kPlace] < limit.fraction.size()) state[kOrder] = kSmaller;
        const bool negative = state[kNegative] != 0;
        const int size_order = negative == limit.negative ? static_cast<int>(state[kOrder]) - 1 : 1;
        const int order = negative ? -size_order : size_order;
        return order == side || (order == 0 && !bound.exclusive);
    };
    return explore(rules, budget);
}

/// The remainder of a number's digits, as an integer, on division by a step's.
struct Division {
    uint64_t divisor;
    size_t places;  // of the step, after its point

    explicit Division(const Decimal& step) : divisor(std::stoull(step.digits())), places(step.fraction.size()) {}

    [[nodiscard]] uint32_t append(uint64_t remainder, size_t digit) const { return (remainder * 10 + digit) % divisor; }
    [[nodiscard]] bool is_exact(uint32_t remainder, size_t places_read) const {
        for (; places_read < places; ++places_read) remainder = append(remainder, 0);
        return remainder == 0;
    }
};

TextAutomaton multiples_of(Number step, Budget& budget) {
    const Division division{Decimal(step)};
    enum : uint32_t { kRemainder, kInFraction, kPlaces };
    AutomatonRules rules{.symbols = number_symbols(), .start = {0, 0, 0}};
    rules.step = [&](State& state, size_t symbol) {
        if (symbol == kPoint) state[kInFraction] = 1;
        if (symbol >= kMinus) return symbol != kOther;
        if (state[kInFraction] != 0 && state[kPlaces] == division.places) return symbol == 0;
        state[kRemainder] = division.append(state[kRemainder], symbol);
        state[kPlaces] += state[kInFraction];
        return true;
    };
    rules.accepts = [&](const State& state) { return division.is_exact(state[kRemainder], state[kPlaces]); };
    return minimize(explore(rules, budget), budget);
}

bool is_multiple(Number value, Number step) {
    const Division division{Decimal(step)};
    const Decimal number(value);
    uint32_t remainder = 0;
    for (const char digit : number.digits()) remainder = division.append(remainder, digit - '0');
    return number.fraction.size() <= division.places && division.is_exact(remainder, number.fraction.size());
}

/// At most 19 digits before the point and 20 after it, and never too large for a double.
Node add_free_number(Builder& builder, bool whole) {
    const Node digit = builder.character({{'0', '9'}});
    const Node minus = builder.literal("-");
    const Node positive = builder.sequence({builder.character({{'1', '9'}}), builder.repeat(digit, 0, 18)});
    const Node zero = builder.literal("0");
    if (whole) return builder.choice({zero, builder.sequence({builder.optional(minus), positive})});
    const Node fraction = builder.sequence({builder.literal("."), builder.repeat(digit, 1, 20)});
    const Node down = builder.sequence({minus, builder.repeat(digit, 1, 3)});
    const Node up = builder.sequence({builder.optional(builder.literal("+")),
                                      builder.optional(builder.character({{'0', '1'}})), builder.repeat(digit, 1, 2)});
    const Node exponent = builder.sequence({builder.character({{'e', 'e'}, {'E', 'E'}}), builder.choice({down, up})});
    return builder.sequence({builder.optional(minus), builder.choice({zero, positive}), builder.optional(fraction),
                             builder.optional(exponent)});
}

Node add_ruled_number(Builder& builder, const NumberRules& rules, bool whole) {
    Budget& budget = builder.budget();
    // There is no negative zero, and no fraction on a number so large that rounding could change its whole part.
    TextAutomaton numbers = compile_pattern(
        whole ? R"(^(0|-?[1-9]\d*)$)" : R"(^(?!-0(\.0*)?$)-?(0|[1-9]\d*|(0|[1-9]\d{0,14})\.\d+)$)", budget);
    if (rules.lower) numbers = intersect(numbers, beyond(*rules.lower, 1, budget), budget);
    if (rules.upper) numbers = intersect(numbers, beyond(*rules.upper, -1, budget), budget);
    for (const Number step : rules.steps) numbers = intersect(numbers, multiples_of(step, budget), budget);
    const uint32_t shortest = numbers.accepts_nothing() ? 0 : numbers.distances()[0];
    const Count length{.most = std::max(whole ? 20U : 24U, shortest + 4)};
    return builder.text(numbers, length, [&](const CodeSet& set) { return builder.character(set.ranges()); });
}

}  // namespace

void NumberRules::raise_lower(Bound bound) {
    if (!lower || bound.value > lower->value || (bound.value == lower->value && bound.exclusive)) lower = bound;
}

void NumberRules::drop_upper(Bound bound) {
    if (!upper || bound.value < upper->value || (bound.value == upper->value && bound.exclusive)) upper = bound;
}

bool NumberRules::has_empty_range() const {
    if (!lower || !upper) return false;
    return lower->value > upper->value || (lower->value == upper->value && (lower->exclusive || upper->exclusive));
}

bool NumberRules::admits(Number value) const {
    NumberRules only = {lower, upper};
    only.raise_lower({value, false});
    only.drop_upper({value, false});
    return !only.has_empty_range() && std::ranges::all_of(steps, [&](Number step) { return is_multiple(value, step); });
}

bool is_usable_step(Number step) { return step > 0 && Decimal(step).digits().size() <= 9; }

Node add_number(Builder& builder, const NumberRules& rules, bool whole) {
    std::string key = whole ? "integer" : "number";
    for (const std::optional<Bound>& bound : {rules.lower, rules.upper}) {
        key += bound ? fmt::format(" {:a} {}", bound->value, bound->exclusive) : " none";
    }
    for (const Number step : rules.steps) key += fmt::format(" {:a}", step);
    return builder.shared(key, [&] {
        return rules == NumberRules() ? add_free_number(builder, whole) : add_ruled_number(builder, rules, whole);
    });
}

}  // namespace vkserve::grammar
