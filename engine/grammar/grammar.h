#pragma once

// What a Builder makes and a Matcher reads.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/grammar/byte_set.h"
#include "engine/grammar/limits.h"

namespace vkserve::grammar {

enum class RuleKind : uint8_t {
    kByte,        // one of byte_sets[detail]
    kLiteral,     // `size` bytes of `text`, from `detail` on
    kToken,       // the token `detail`
    kOtherToken,  // any token but `detail`
    kSequence,
    kChoice,
    kRepeat,  // its one part, `count` times
    kWalk,    // `count` edges of walks[detail]
};

struct Rule {
    RuleKind kind;
    uint32_t detail = 0;
    uint32_t size = 0;
    uint32_t first_part = 0;  // in Grammar::parts
    uint32_t part_count = 0;
    Count count;
    bool nullable = false;
    uint32_t rank = 0;  // above that of every rule that this one can begin with
};

/// A finite automaton whose edges are rules. The edges taken are counted beside it, so a length costs no states.
struct Walk {
    struct Edge {
        uint32_t rule;
        uint32_t target;
    };

    std::vector<std::vector<Edge>> edges;  // [state]
    std::vector<bool> accepting;           // [state]
    /// [n][state]: by how many edges the shortest accepted path of at least n exceeds n, or kUnbounded if there is
    /// none. The last row holds for all greater n.
    std::vector<std::vector<uint32_t>> excess;
    uint32_t greatest_excess = 0;

    [[nodiscard]] bool can_finish(uint32_t state, Count count) const {
        const uint32_t extra = excess[std::min<size_t>(count.least, excess.size() - 1)][state];
        return extra != kUnbounded && uint64_t{count.least} + extra <= count.most;
    }
};

class Grammar {
public:
    std::vector<Rule> rules;
    std::vector<uint32_t> parts;
    std::vector<ByteSet> byte_sets;
    std::vector<Walk> walks;
    std::string text;
    std::vector<uint32_t> by_rank;
    uint32_t root = 0;

    [[nodiscard]] std::span<const uint32_t> parts_of(const Rule& rule) const {
        return std::span(parts).subspan(rule.first_part, rule.part_count);
    }
};

/// For each rule from `first` on, whether anything matches it. Earlier rules are taken to match something.
std::vector<bool> find_productive(const Grammar& grammar, uint32_t first);

/// Cuts off whatever cannot be completed, and sets `nullable`, `rank` and `by_rank`. Fails on left recursion.
void prepare(Grammar& grammar, const std::map<uint32_t, std::string>& names);

}  // namespace vkserve::grammar
