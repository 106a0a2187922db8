#include "engine/grammar/token_groups.h"

#include <algorithm>

#include "engine/base/integers.h"

namespace vkserve::grammar {
namespace {

constexpr size_t kMaxTokenBytes = UINT16_MAX;
constexpr uint8_t kMaxGroupedCharacters = 16;  // longer tokens are few
constexpr uint8_t kUngrouped = UINT8_MAX;      // as a length

struct Member {
    uint64_t prefix;  // the first bytes, which decide most comparisons
    std::string_view bytes;
    Token token;
    uint8_t characters;
};

/// From narrow to wide, and with or without a leading space, which suits the classes that patterns often have.
/// A JSON string takes all of them unescaped.
std::vector<TokenGroup> empty_groups() {
    const auto range = ByteSet::range;
    const auto only = [](unsigned byte) { return ByteSet::range(byte, byte); };
    const auto single = [](const ByteSet& bytes) { return CharacterForms(1, std::vector{bytes}); };
    const CharacterForms space = single(only(' '));
    const CharacterForms lower = single(range('a', 'z'));
    const CharacterForms letters = single(range('a', 'z') | range('A', 'Z'));
    const CharacterForms ascii = single(range('!', '~') & ~only('"') & ~only('\\'));
    const ByteSet tail = range(0x80, 0xBF);
    // Up to U+D7FF, without the spaces and line separators that `\S` and `.` leave out, and some of their neighbours.
    const CharacterForms unicode{ascii[0],
                                 {only(0xC2), range(0xA1, 0xBF)},
                                 {range(0xC3, 0xDF), tail},
                                 {only(0xE0), range(0xA0, 0xBF), tail},
                                 {only(0xE1), tail & ~only(0x9A), tail},
                                 {only(0xE3), range(0x81, 0xBF), tail},
                                 {range(0xE4, 0xEC), tail, tail},
                                 {only(0xED), range(0x80, 0x9F), tail}};
    return {{lower, lower}, {letters, letters}, {space, letters}, {ascii, ascii},
            {space, ascii}, {unicode, unicode}, {space, unicode}, {}};
}

/// The token's length in characters, or kUngrouped if it does not fit the group.
uint8_t length_in(const TokenGroup& group, std::string_view bytes) {
    uint8_t length = 0;
    for (; !bytes.empty(); ++length) {
        const CharacterForms& forms = length == 0 ? group.first : group.later;
        const auto form = std::ranges::find_if(forms, [&](const std::vector<ByteSet>& sets) {
            const auto has = [](const ByteSet& set, uint8_t byte) { return set.contains(byte); };
            return sets.size() <= bytes.size() && std::equal(sets.begin(), sets.end(), bytes.begin(), has);
        });
        if (form == forms.end() || length == kMaxGroupedCharacters) return kUngrouped;
        bytes.remove_prefix(form->size());
    }
    return length;
}

uint64_t prefix_of(std::string_view bytes) {
    uint64_t prefix = 0;
    for (size_t i = 0; i < 8; ++i) prefix = prefix << 8 | (i < bytes.size() ? static_cast<uint8_t>(bytes[i]) : 0);
    return prefix;
}

void build_trie(TokenGroup& group, std::vector<Member>& members) {
    std::ranges::sort(members, [](const Member& a, const Member& b) {
        return a.prefix != b.prefix ? a.prefix < b.prefix : a.bytes < b.bytes;
    });
    auto& trie = group.trie;
    std::vector<uint32_t> path;
    const auto climb_to = [&](size_t depth) {
        for (; path.size() > depth; path.pop_back()) trie[path.back()].end = trie.size();
    };
    std::string_view previous;
    for (const Member& member : members) {
        // A token with the same bytes as the one before gets a last node of its own.
        const size_t shared = std::ranges::mismatch(member.bytes, previous).in1 - member.bytes.begin();
        climb_to(std::min(shared, member.bytes.size() - 1));
        while (path.size() < member.bytes.size()) {
            trie.push_back(
                {0, -1, static_cast<uint16_t>(path.size()), static_cast<uint8_t>(member.bytes[path.size()])});
            path.push_back(trie.size() - 1);
        }
        trie.back().token = member.token;
        for (const uint32_t node : path) trie[node].longest = std::max(trie[node].longest, member.characters);
        previous = member.bytes;
    }
    climb_to(0);
}

void sort_by_length(TokenGroup& group, const std::vector<Member>& members, size_t words) {
    for (const Member& member : members) {
        if (member.characters == kUngrouped) continue;
        if (group.up_to.size() < member.characters) group.up_to.resize(member.characters, TokenBits(words));
        set_bit(group.up_to[member.characters - 1], member.token);
    }
    for (size_t length = 1; length < group.up_to.size(); ++length) {
        for (size_t word = 0; word < words; ++word) group.up_to[length][word] |= group.up_to[length - 1][word];
    }
}

}  // namespace

TokenGroups::TokenGroups(const Tokenizer& tokenizer)
    : groups(empty_groups()), spelled(ceil_div(tokenizer.size(), 32)), nameable(spelled) {
    std::vector<std::vector<Member>> members(groups.size());
    for (Token token = 0; static_cast<size_t>(token) < tokenizer.size(); ++token) {
        const std::string_view bytes = tokenizer.bytes(token);
        if (bytes.empty() || tokenizer.ends_generation(token)) continue;
        set_bit(nameable, token);
        if (tokenizer.is_control(token) || bytes.size() > kMaxTokenBytes) continue;
        set_bit(spelled, token);
        reach = std::max<uint32_t>(reach, bytes.size());
        for (size_t group = 0; group < groups.size(); ++group) {
            const uint8_t length = length_in(groups[group], bytes);
            if (length == kUngrouped && group + 1 < groups.size()) continue;
            members[group].push_back({prefix_of(bytes), bytes, token, length});
            break;
        }
    }
    for (size_t group = 0; group < groups.size(); ++group) {
        build_trie(groups[group], members[group]);
        sort_by_length(groups[group], members[group], spelled.size());
    }
}

}  // namespace vkserve::grammar
