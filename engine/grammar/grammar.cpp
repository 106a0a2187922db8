#include "engine/grammar/grammar.h"

#include <algorithm>

#include "engine/base/utf8.h"

namespace vkserve::grammar {
namespace {

enum class Sought : uint8_t { kAnyText, kEmptyText };

/// How many of its parts must match what is sought for a rule to match it.
uint32_t parts_needed(const Grammar& grammar, const Rule& rule, Sought sought) {
    switch (rule.kind) {
        case RuleKind::kSequence:
            return rule.part_count;
        case RuleKind::kChoice:
            return 1;
        case RuleKind::kRepeat:
            return rule.count.least == 0 ? 0 : 1;
        case RuleKind::kWalk:
            if (rule.count.least == 0 && grammar.walks[rule.detail].accepting[0]) return 0;
            [[fallthrough]];
        default:
            return sought == Sought::kAnyText ? 0 : kUnbounded;
    }
}

/// For each rule from `first` on, whether it matches what is sought. It takes linear time.
std::vector<bool> find_matching(const Grammar& grammar, uint32_t first, Sought sought) {
    struct Use {
        uint32_t user;
        uint32_t next;  // the same part's next use
    };
    const size_t count = grammar.rules.size() - first;
    std::vector<Use> uses;
    std::vector<uint32_t> first_use(count, kUnbounded);
    std::vector<uint32_t> missing(count);
    std::vector<uint32_t> found;
    for (uint32_t i = 0; i < count; ++i) {
        const Rule& rule = grammar.rules[first + i];
        missing[i] = parts_needed(grammar, rule, sought);
        for (const uint32_t part : grammar.parts_of(rule)) {
            if (part >= first) {
                uses.push_back({i, first_use[part - first]});
                first_use[part - first] = uses.size() - 1;
            } else if (missing[i] > 0) {
                --missing[i];
            }
        }
        if (missing[i] == 0) found.push_back(i);
    }
    std::vector<bool> matching(count);
    while (!found.empty()) {
        const uint32_t rule = found.back();
        found.pop_back();
        matching[rule] = true;
        for (uint32_t use = first_use[rule]; use != kUnbounded; use = uses[use].next) {
            const uint32_t user = uses[use].user;
            if (missing[user] == 0) continue;
            if (--missing[user] == 0) found.push_back(user);
        }
    }
    return matching;
}

void prune(Grammar& grammar) {
    const std::vector<bool> productive = find_productive(grammar, 0);
    if (!productive[grammar.root]) fail("no text matches the grammar");
    for (size_t i = 0; i < grammar.rules.size(); ++i) {
        Rule& rule = grammar.rules[i];
        const auto parts = grammar.parts.begin() + rule.first_part;
        const auto is_dropped = [&](uint32_t part) { return !productive[i] || !productive[part]; };
        rule.part_count = std::remove_if(parts, parts + rule.part_count, is_dropped) - parts;
        if (rule.kind == RuleKind::kRepeat && rule.part_count == 0) rule.kind = RuleKind::kSequence;
    }
}

/// Numbers the rules in the order in which a depth-first search over their possible first parts leaves them.
void rank(Grammar& grammar, const std::map<uint32_t, std::string>& names) {
    enum class Visit : uint8_t { kNotYet, kOpen, kLeft };
    struct Step {
        uint32_t rule;
        uint32_t parts_done;
    };
    std::vector<Visit> visits(grammar.rules.size());
    std::vector<Step> path;
    const auto visit = [&](uint32_t rule) {
        if (visits[rule] == Visit::kOpen) {
            const auto loop = std::ranges::find(path, rule, &Step::rule);
            const auto named = std::find_if(loop, path.end(), [&](Step step) { return names.contains(step.rule); });
            fail("{} can begin with itself, and left recursion is not supported: use * or + instead",
                 named == path.end() ? "a rule" : fmt::format("the rule '{}'", printable(names.at(named->rule))));
        }
        if (visits[rule] == Visit::kLeft) return;
        visits[rule] = Visit::kOpen;
        path.push_back({rule, 0});
    };
    for (uint32_t start = 0; start < grammar.rules.size(); ++start) {
        visit(start);
        while (!path.empty()) {
            const auto [index, done] = path.back();
            Rule& rule = grammar.rules[index];
            const auto parts = grammar.parts_of(rule);
            const bool blocked =
                rule.kind == RuleKind::kSequence && done > 0 && !grammar.rules[parts[done - 1]].nullable;
            if (done < parts.size() && !blocked) {
                ++path.back().parts_done;
                visit(parts[done]);
                continue;
            }
            visits[index] = Visit::kLeft;
            rule.rank = grammar.by_rank.size();
            grammar.by_rank.push_back(index);
            path.pop_back();
        }
    }
}

}  // namespace

std::vector<bool> find_productive(const Grammar& grammar, uint32_t first) {
    return find_matching(grammar, first, Sought::kAnyText);
}

void prepare(Grammar& grammar, const std::map<uint32_t, std::string>& names) {
    prune(grammar);
    const std::vector<bool> nullable = find_matching(grammar, 0, Sought::kEmptyText);
    for (size_t i = 0; i < grammar.rules.size(); ++i) {
        Rule& rule = grammar.rules[i];
        rule.nullable = nullable[i];
        if (rule.nullable) rule.count.least = 0;  // so that the matcher need never count an empty repetition
    }
    rank(grammar, names);
}

}  // namespace vkserve::grammar
