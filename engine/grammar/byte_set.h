#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstdint>

namespace vkserve::grammar {

class ByteSet {
public:
    static ByteSet range(unsigned first, unsigned last) {
        ByteSet set;
        for (unsigned byte = first; byte <= last; ++byte) set.add(byte);
        return set;
    }

    void add(unsigned byte) { words_[byte / 64] |= uint64_t{1} << (byte % 64); }
    [[nodiscard]] bool contains(unsigned byte) const { return (words_[byte / 64] >> (byte % 64) & 1) != 0; }
    [[nodiscard]] bool empty() const { return (words_[0] | words_[1] | words_[2] | words_[3]) == 0; }

    template <typename Visit>
    void for_each(const Visit& visit) const {
        for (unsigned i = 0; i < 4; ++i) {
            for (uint64_t word = words_[i]; word != 0; word &= word - 1) visit(i * 64 + std::countr_zero(word));
        }
    }

    /// The least byte of a set that is not empty.
    [[nodiscard]] unsigned first() const {
        unsigned i = 0;
        while (words_[i] == 0) ++i;
        return i * 64 + std::countr_zero(words_[i]);
    }

    ByteSet operator~() const { return {~words_[0], ~words_[1], ~words_[2], ~words_[3]}; }
    ByteSet operator&(const ByteSet& other) const {
        const auto& w = other.words_;
        return {words_[0] & w[0], words_[1] & w[1], words_[2] & w[2], words_[3] & w[3]};
    }
    ByteSet operator|(const ByteSet& other) const { return ~(~*this & ~other); }
    auto operator<=>(const ByteSet&) const = default;

    ByteSet() = default;

private:
    ByteSet(uint64_t a, uint64_t b, uint64_t c, uint64_t d) : words_{a, b, c, d} {}

    std::array<uint64_t, 4> words_{};
};

}  // namespace vkserve::grammar
