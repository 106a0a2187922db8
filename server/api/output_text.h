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
    explicit OutputText(std::vector<std::string> stops) : stops_(std::move(stops)) {}

    /// Returns the text that these bytes release. What may yet become a character or a stop string is held back.
    std::string add(std::string_view bytes);

    /// Returns what was held back. Nothing may be added afterwards.
    std::string finish();

    /// Whether a stop string has appeared. Nothing may be added afterwards.
    [[nodiscard]] bool stopped() const { return stopped_; }

private:
    void decode(bool at_end);
    void cut_at_stop();
    [[nodiscard]] size_t undecided_size() const;

    std::vector<std::string> stops_;
    std::string bytes_;  // the beginning of a character
    std::string text_;   // valid, and not released yet
    bool stopped_ = false;
};

}  // namespace vkserve::api
