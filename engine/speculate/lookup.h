#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/base/token.h"
#include "engine/speculate/options.h"

namespace vkserve::speculate {

/// Guesses that a text goes on as it did where its latest tokens stood before. Every call takes the same growing text.
class Lookup {
public:
    /// Told of each new token that had a guess: matched() before it, and whether the guess was right.
    using Listener = std::function<void(uint32_t matched, bool was_right)>;

    /// Catches up with the text. Of the first call's, which is the prompt, the listener hears nothing.
    void follow(std::span<const Token> text, const Listener& listener);

    /// How many of the text's last tokens agree with the earlier place; 0 if there is none.
    [[nodiscard]] uint32_t matched() const { return matched_; }

    /// What followed there. Past the text's end it copies from itself, which continues a repetition.
    [[nodiscard]] std::vector<Token> draft(std::span<const Token> text, uint32_t count) const;

private:
    /// The places of a text, chained by a hash of the `key_tokens` before each, the latest first.
    class Index {
    public:
        explicit Index(uint32_t key_tokens) : key_tokens_(key_tokens) {}

        /// Adds the places up to the text's end, and returns the latest other one with the end's hash, or 0.
        uint32_t extend(std::span<const Token> text);
        [[nodiscard]] uint32_t before(uint32_t place) const { return earlier_[place]; }

    private:
        uint32_t key_tokens_;
        std::vector<uint32_t> latest_;   // [hash]
        std::vector<uint32_t> earlier_;  // [place]
    };

    void search(std::span<const Token> text);

    // Common pairs have more places than a search visits, so the longer key finds what the shorter would miss.
    Index pairs_{kShortestMatch};
    Index phrases_{6};
    uint32_t length_ = 0;  // of the text so far
    uint32_t source_ = 0;  // the place of the guess for its next token
    uint32_t matched_ = 0;
    uint32_t anchor_ = 0;  // where the latest long match was left
};

}  // namespace vkserve::speculate
