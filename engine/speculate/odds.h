#pragma once

namespace vkserve::speculate {

/// How often a kind of guess has been right of late.
class Odds {
public:
    /// It remembers about so many guesses.
    explicit Odds(double memory) : kept_(1 - (1 / memory)) {}

    void add(bool was_right) {
        fade(kept_);
        right_ += was_right ? 1 : 0;
        tried_ += 1;
    }

    /// Keeps only this share of what it has seen.
    void fade(double kept) {
        right_ *= kept;
        tried_ *= kept;
    }

    /// `prior` is the chance before any guess, and weighs as much as a few.
    [[nodiscard]] double chance(double prior) const {
        return (right_ + (kPriorWeight * prior)) / (tried_ + kPriorWeight);
    }

private:
    static constexpr double kPriorWeight = 4;

    double kept_;
    double right_ = 0;
    double tried_ = 0;
};

}  // namespace vkserve::speculate
