#include "server/api/output_text.h"

#include <algorithm>
#include <utility>

#include "engine/base/utf8.h"

namespace vkserve::api {
namespace {

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";
constexpr size_t kLongestCharacter = 4;

/// Whether further bytes could make a character of these. The range that a lead byte allows for the next byte always
/// reaches one end of the continuation bytes' range.
bool begins_character(std::string_view bytes) {
    const auto completed_by = [bytes](char filler) {
        return utf8_character_size(std::string(bytes).append(kLongestCharacter, filler)) > bytes.size();
    };
    return completed_by('\x80') || completed_by('\xBF');
}

/// How many of the first bytes, which are no whole character, are the beginning of one.
size_t beginning_size(std::string_view bytes) {
    size_t size = 0;
    while (size < bytes.size() && begins_character(bytes.substr(0, size + 1))) ++size;
    return size;
}

}  // namespace

std::string OutputText::add(std::string_view bytes) {
    bytes_ += bytes;
    decode(/*at_end=*/false);
    cut_at_stop();
    std::string released = text_.substr(0, text_.size() - (stopped() ? 0 : undecided_size()));
    text_.erase(0, released.size());
    return released;
}

std::string OutputText::add_control(std::string_view spelling) {
    if (std::ranges::find(stops_, spelling) == stops_.end()) return {};
    std::string rest = finish();
    if (stopped()) return rest;
    stop_string_ = spelling;
    return keeps_stop_ ? rest + stop_string_ : rest;
}

std::string OutputText::finish() {
    if (stopped()) return {};
    decode(/*at_end=*/true);
    cut_at_stop();
    return std::exchange(text_, {});
}

/// As Unicode recommends, each stray byte and each character that breaks off becomes one U+FFFD.
void OutputText::decode(bool at_end) {
    std::string_view rest = bytes_;
    while (true) {
        const size_t valid = valid_utf8_prefix(rest);
        text_ += rest.substr(0, valid);
        rest.remove_prefix(valid);
        const size_t begun = beginning_size(rest);
        if (rest.empty() || (begun == rest.size() && !at_end)) break;
        text_ += kReplacementCharacter;
        rest.remove_prefix(std::max<size_t>(begun, 1));
    }
    bytes_.erase(0, bytes_.size() - rest.size());
}

/// The stop string that ends first wins; of those that end together, the longest.
void OutputText::cut_at_stop() {
    std::pair<size_t, size_t> first{std::string::npos, std::string::npos};  // its end and its start
    for (const std::string& stop : stops_) {
        const size_t start = text_.find(stop);
        if (start != std::string::npos) first = std::min(first, {start + stop.size(), start});
    }
    const auto [end, start] = first;
    if (end == std::string::npos) return;
    stop_string_ = text_.substr(start, end - start);
    text_.resize(keeps_stop_ ? end : start);
}

/// The length of the longest end of the text that a stop string begins with.
size_t OutputText::undecided_size() const {
    for (std::string_view end = text_; !end.empty(); end.remove_prefix(1)) {
        const auto begins = [end](const std::string& stop) { return stop.starts_with(end); };
        if (std::ranges::any_of(stops_, begins)) return end.size();
    }
    return 0;
}

}  // namespace vkserve::api
