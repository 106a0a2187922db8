#include "engine/grammar/builder.h"

#include <algorithm>
#include <map>

#include "engine/grammar/grammar.h"
#include "engine/grammar/text_automaton.h"

namespace vkserve::grammar {
namespace {

constexpr uint32_t kNoRule = UINT32_MAX;

/// What follows each of a run of bytes: a rule, kNoRule if the byte is not taken, or kEndOfCharacter.
using Branches = std::vector<uint32_t>;
constexpr uint32_t kEndOfCharacter = kNoRule - 1;

void measure_paths(Walk& walk, const TextAutomaton& automaton, uint32_t least, Budget& budget) {
    walk.excess = {automaton.distances()};
    while (walk.excess.size() <= least) {
        std::vector<uint32_t> row(automaton.states(), kUnbounded);
        budget.spend(8);
        for (uint32_t state = 0; state < automaton.states(); ++state) {
            budget.spend(1 + walk.edges[state].size() / 4);
            for (const auto& edge : walk.edges[state])
                row[state] = std::min(row[state], walk.excess.back()[edge.target]);
        }
        if (row == walk.excess.back()) break;
        walk.excess.push_back(std::move(row));
    }
    for (const auto& row : walk.excess) {
        for (const uint32_t extra : row) {
            if (extra != kUnbounded) walk.greatest_excess = std::max(walk.greatest_excess, extra);
        }
    }
}

}  // namespace

struct Builder::Parts {
    Grammar grammar;
    Budget budget{kMaxBuildWork, "the schema or grammar is too complex to compile"};
    std::map<uint32_t, std::string> names;
    std::map<ByteSet, Node> byte_rules;
    std::map<CodeSet, Node> characters;
    std::map<Branches, Node> continuations;
    std::map<std::string, Node> shared;

    [[nodiscard]] size_t size() const { return grammar.rules.size() + grammar.parts.size() + grammar.text.size(); }

    Node add(Rule rule, const std::vector<Node>& parts = {}) {
        if (size() + parts.size() + rule.size >= kMaxGrammarSize) {
            fail("the grammar is too large: it has more than {} parts", kMaxGrammarSize);
        }
        rule.first_part = grammar.parts.size();
        rule.part_count = parts.size();
        for (const Node part : parts) grammar.parts.push_back(part.index);
        grammar.rules.push_back(rule);
        return {static_cast<uint32_t>(grammar.rules.size() - 1)};
    }

    Node group(RuleKind kind, const std::vector<Node>& parts) {
        return parts.size() == 1 ? parts[0] : add({.kind = kind}, parts);
    }

    Node byte(const ByteSet& set) {
        if (const auto known = byte_rules.find(set); known != byte_rules.end()) return known->second;
        const Node node = add({.kind = RuleKind::kByte, .detail = static_cast<uint32_t>(grammar.byte_sets.size())});
        grammar.byte_sets.push_back(set);
        return byte_rules[set] = node;
    }

    /// One byte, from `first_byte` on, and then its branch.
    Node fork(unsigned first_byte, const Branches& branches) {
        std::map<uint32_t, ByteSet> bytes;
        for (unsigned i = 0; i < branches.size(); ++i) {
            if (branches[i] != kNoRule) bytes[branches[i]].add(first_byte + i);
        }
        std::vector<Node> ways;
        ways.reserve(bytes.size());
        for (const auto& [rest, set] : bytes) {
            ways.push_back(rest == kEndOfCharacter ? byte(set) : group(RuleKind::kSequence, {byte(set), {rest}}));
        }
        return group(RuleKind::kChoice, ways);
    }

    /// The last `count` bytes in UTF-8 of the set's characters whose earlier bytes give `prefix`.
    uint32_t continuation(const CodeSet& set, char32_t prefix, unsigned count) {
        const CodeRange span{prefix << (6 * count), ((prefix + 1) << (6 * count)) - 1};
        if (!set.touches(span)) return kNoRule;
        if (count == 0) return kEndOfCharacter;
        budget.spend(16);
        Branches branches(64, continuation(set, prefix << 6, count - 1));
        if (!set.covers(span)) {
            for (char32_t i = 1; i < 64; ++i) branches[i] = continuation(set, prefix << 6 | i, count - 1);
        }
        if (const auto known = continuations.find(branches); known != continuations.end()) return known->second.index;
        const Node node = fork(0x80, branches);
        continuations[branches] = node;
        return node.index;
    }
};

Builder::Builder() : parts_(std::make_unique<Parts>()) {}
Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;
Builder::~Builder() = default;

Node Builder::literal(std::string_view bytes) {
    if (bytes.empty()) return sequence({});
    std::string& all = parts_->grammar.text;
    const auto length = static_cast<uint32_t>(std::min(bytes.size(), kMaxGrammarSize));
    const Node node = parts_->add({RuleKind::kLiteral, static_cast<uint32_t>(all.size()), length});
    all += bytes;
    return node;
}

Node Builder::token(Token token) { return parts_->add({RuleKind::kToken, static_cast<uint32_t>(token)}); }

Node Builder::other_token(Token token) { return parts_->add({RuleKind::kOtherToken, static_cast<uint32_t>(token)}); }

Node Builder::character(const std::vector<CodeRange>& ranges) {
    struct Form {
        CodeRange codes;
        unsigned lead;  // the first byte, without the code's bits
        unsigned continuations;
    };
    constexpr Form kForms[] = {
        {{0, 0x7F}, 0, 0}, {{0x80, 0x7FF}, 0xC0, 1}, {{0x800, 0xFFFF}, 0xE0, 2}, {{0x10000, kLastCode}, 0xF0, 3}};

    const CodeSet set(ranges);
    if (const auto known = parts_->characters.find(set); known != parts_->characters.end()) return known->second;
    Branches branches(256, kNoRule);
    for (const auto& [codes, lead, continuations] : kForms) {
        if (!set.touches(codes)) continue;
        const CodeSet part = set & CodeSet::range(codes.first, codes.last);
        for (char32_t prefix = 0; prefix <= codes.last >> (6 * continuations); ++prefix) {
            branches[lead + prefix] = parts_->continuation(part, prefix, continuations);
        }
    }
    const Node node = parts_->fork(0, branches);
    return parts_->characters[set] = node;
}

Node Builder::text_without(const std::vector<std::string>& markers) {
    // Here the automaton's characters stand for bytes.
    std::vector<std::u32string> widened;
    for (const std::string& marker : markers) {
        if (marker.empty()) continue;
        widened.emplace_back();
        for (const unsigned char byte : marker) widened.back() += byte;
    }
    Budget own(kMaxBuildWork, "the markers are too long");  // they come from a template, not from a request
    return text(free_of(widened, own), {}, [&](const CodeSet& set) {
        ByteSet bytes;
        for (const CodeRange range : set.ranges()) {
            bytes = bytes | ByteSet::range(range.first, std::min<unsigned>(range.last, 0xFF));
        }
        return parts_->byte(bytes);
    });
}

Node Builder::text(const TextAutomaton& automaton, Count length, const std::function<Node(const CodeSet&)>& spell) {
    Walk walk{.accepting = automaton.accepting};
    std::map<std::vector<uint32_t>, Node> spelled;  // by symbols
    std::vector<Node> parts;
    for (uint32_t state = 0; state < automaton.states(); ++state) {
        std::map<uint32_t, std::vector<uint32_t>> symbols_to;
        for (uint32_t symbol = 0; symbol < automaton.symbols.size(); ++symbol) {
            const uint32_t target = automaton.next(state, symbol);
            if (target != TextAutomaton::kNowhere) symbols_to[target].push_back(symbol);
        }
        walk.edges.emplace_back();
        for (const auto& [target, symbols] : symbols_to) {
            const auto [entry, is_new] = spelled.try_emplace(symbols);
            if (is_new) {
                std::vector<CodeRange> ranges;
                for (const uint32_t symbol : symbols) {
                    const auto& more = automaton.symbols[symbol].ranges();
                    ranges.insert(ranges.end(), more.begin(), more.end());
                }
                parts.push_back(entry->second = spell(CodeSet(std::move(ranges))));
            }
            walk.edges.back().push_back({entry->second.index, target});
        }
    }
    measure_paths(walk, automaton, length.least, budget());
    if (!walk.can_finish(0, length)) return choice({});
    auto& walks = parts_->grammar.walks;
    const Node node =
        parts_->add({.kind = RuleKind::kWalk, .detail = static_cast<uint32_t>(walks.size()), .count = length}, parts);
    walks.push_back(std::move(walk));
    return node;
}

Node Builder::sequence(const std::vector<Node>& parts) { return parts_->group(RuleKind::kSequence, parts); }

Node Builder::choice(const std::vector<Node>& alternatives) { return parts_->group(RuleKind::kChoice, alternatives); }

Node Builder::repeat(Node part, uint32_t least, std::optional<uint32_t> most) {
    const Count count{least, most.value_or(kUnbounded)};
    if (count.empty()) return choice({});
    if (count.most == 0) return sequence({});
    return parts_->add({.kind = RuleKind::kRepeat, .count = count}, {part});
}

Node Builder::declare(std::string_view name) {
    const Node rule = parts_->add({.kind = RuleKind::kChoice}, {mark()});  // only itself, so it matches nothing
    if (!name.empty()) parts_->names[rule.index] = name;
    return rule;
}

void Builder::define(Node rule, Node body) {
    parts_->grammar.parts[parts_->grammar.rules[rule.index].first_part] = body.index;
}

std::shared_ptr<const Grammar> Builder::build(Node root) && {
    parts_->grammar.root = root.index;
    prepare(parts_->grammar, parts_->names);
    return std::make_shared<const Grammar>(std::move(parts_->grammar));
}

Node Builder::shared(const std::string& key, const std::function<Node()>& make) {
    if (const auto known = parts_->shared.find(key); known != parts_->shared.end()) return known->second;
    const Node start = mark();
    const Node node = make();
    if (can_match(node, start)) parts_->shared[key] = node;  // as can_match() supposes of earlier nodes
    return node;
}

Budget& Builder::budget() { return parts_->budget; }

size_t Builder::size() const { return parts_->size(); }

Node Builder::mark() const { return {static_cast<uint32_t>(parts_->grammar.rules.size())}; }

void Builder::forget(Node mark) {
    Grammar& grammar = parts_->grammar;
    for (; grammar.rules.size() > mark.index; grammar.rules.pop_back()) {
        const Rule& rule = grammar.rules.back();
        grammar.parts.resize(rule.first_part);
        if (rule.kind == RuleKind::kLiteral) grammar.text.resize(rule.detail);
        if (rule.kind == RuleKind::kByte) grammar.byte_sets.pop_back();
        if (rule.kind == RuleKind::kWalk) grammar.walks.pop_back();
    }
    const auto is_gone = [&](const auto& entry) { return entry.second.index >= mark.index; };
    std::erase_if(parts_->byte_rules, is_gone);
    std::erase_if(parts_->characters, is_gone);
    std::erase_if(parts_->continuations, is_gone);
    std::erase_if(parts_->shared, is_gone);
    parts_->names.erase(parts_->names.lower_bound(mark.index), parts_->names.end());
}

bool Builder::can_match(Node node, Node mark) const {
    return node.index < mark.index || find_productive(parts_->grammar, mark.index)[node.index - mark.index];
}

}  // namespace vkserve::grammar
