#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace vkserve::api {

/// Turns the bytes of generated tokens into text that can be sent: valid UTF-8 that ends before the first stop string.
/// The text does not depend on where the tokens begin and end.
class OutputText {
public:
    /// The stop strings are valid UTF-8, and none is empty.
    explicit OutputText(std::vector<std::string> stops = {}, bool keeps_stop = false)
        : stops_(std::move(stops)), keeps_stop_(keeps_stop) {}

    /// Returns the text that these bytes release. What may yet become a character or a stop string is held back.
    std::string add(std::string_view bytes);

    /// The same for a control token. It shows nothing, but ends the text if its spelling is one of the stop strings.
    std::string add_control(std::string_view spelling);

    /// Returns what was held back. No character or stop string spans it and what is added afterwards.
    std::string finish();

    /// Whether a stop string has appeared. Nothing may be added afterwards.
    [[nodiscard]] bool stopped() const { return !stop_string_.empty(); }
    [[nodiscard]] const std::string& stop_string() const { return stop_string_; }

private:
    void decode(bool at_end);
    void cut_at_stop();
    [[nodiscard]] size_t undecided_size() const;

    std::vector<std::string> stops_;
    bool keeps_stop_;
    std::string bytes_;  // the beginning of a character
    std::string text_;   // valid, and not released yet
    std::string stop_string_;
};

}  // namespace vkserve::api
