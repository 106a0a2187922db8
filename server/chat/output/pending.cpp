#include "server/chat/output/pending.h"

#include <algorithm>
#include <bitset>

#include "engine/base/utf8.h"

namespace vkserve::chat {
namespace {

constexpr size_t kMaxGapBytes = 32;

bool is_space(char c) { return kWhiteSpace.find(c) != std::string_view::npos; }
bool is_letter_or_digit(char c) { return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); }

size_t run_length(std::string_view symbols, bool (*belongs)(char), size_t most) {
    symbols = symbols.substr(0, most);
    return static_cast<size_t>(std::ranges::find_if_not(symbols, belongs) - symbols.begin());
}

Match match_way(std::string_view symbols, std::string_view way) {
    size_t at = 0;
    for (const char expected : way) {
        if (is_space(expected)) {
            at += run_length(symbols.substr(at), is_space, kMaxGapBytes);
            continue;
        }
        if (at == symbols.size()) return {.open = true};
        const size_t size = expected == '*' ? run_length(symbols.substr(at), is_letter_or_digit, kMaxIdBytes)
                                            : static_cast<size_t>(symbols[at] == expected);
        if (size == 0) return {};
        at += size;
    }
    return {.size = at, .open = at == symbols.size() && !way.empty() && is_space(way.back())};
}

}  // namespace

Match match_phrase(std::string_view symbols, const Phrase& ways) {
    Match best;
    for (const std::string& way : ways) {
        const Match match = match_way(symbols, way);
        best = {std::max(best.size, match.size), best.open || match.open};
    }
    return best;
}

Match match_exactly(std::string_view symbols, std::string_view expected) {
    if (symbols.starts_with(expected)) return {.size = expected.size()};
    return {.open = expected.starts_with(symbols)};
}

void Pending::append(std::string_view symbols) {
    symbols_.erase(0, taken_);
    taken_ = 0;
    symbols_ += symbols;
}

std::string_view Pending::take(size_t size) {
    const std::string_view front = view().substr(0, size);
    taken_ += front.size();
    return front;
}

std::string_view Pending::take_character() { return take(std::max<size_t>(utf8_character_size(view()), 1)); }

void Pending::skip_space() { take(view().find_first_not_of(kWhiteSpace)); }

Pending::Stretch Pending::take_until(std::span<const std::string> markers) {
    std::bitset<256> first_bytes;
    for (const std::string& marker : markers) first_bytes.set(static_cast<unsigned char>(marker.front()));
    const std::string_view symbols = view();
    for (size_t at = 0; at < symbols.size(); ++at) {
        if (!first_bytes[static_cast<unsigned char>(symbols[at])]) continue;
        bool undecided = false;
        for (const std::string& marker : markers) {
            const Match match = match_exactly(symbols.substr(at), marker);
            if (match.size) return {take(at), marker.size()};
            undecided = undecided || must_wait(match);
        }
        if (undecided) return {take(at)};
    }
    return {take(symbols.size())};
}

}  // namespace vkserve::chat
