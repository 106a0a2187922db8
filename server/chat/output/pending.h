#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/chat/output/markers.h"

namespace vkserve::chat {

/// How the start of some symbols compares with what is expected there.
struct Match {
    std::optional<size_t> size;  // of the longest match so far
    bool open = false;           // more symbols could bring a match, or a longer one
};

/// Takes any short run of white space where the phrase has some.
Match match_phrase(std::string_view symbols, const Phrase& ways);

Match match_exactly(std::string_view symbols, std::string_view expected);

/// The symbols that a parser has not yet settled. Parsers leave only a bounded number here, which keeps them linear.
/// A view lasts until the next append().
class Pending {
public:
    void append(std::string_view symbols);

    /// No more will come.
    void end() { ended_ = true; }
    [[nodiscard]] bool ended() const { return ended_; }

    [[nodiscard]] std::string_view view() const { return std::string_view(symbols_).substr(taken_); }
    [[nodiscard]] bool empty() const { return taken_ == symbols_.size(); }
    [[nodiscard]] bool must_wait(const Match& match) const { return match.open && !ended_; }

    std::string_view take(size_t size);
    std::string_view take_character();
    void skip_space();

    struct Stretch {
        std::string_view text;
        size_t marker_size = 0;  // of the marker that follows and is still pending; 0 if none has come
    };

    /// Takes all that comes before the first of the markers, or before what may yet become one.
    Stretch take_until(std::span<const std::string> markers);
    Stretch take_until(const std::string& marker) { return take_until({&marker, 1}); }

private:
    std::string symbols_;
    size_t taken_ = 0;
    bool ended_ = false;
};

}  // namespace vkserve::chat
