#include "engine/images/resize.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "engine/base/integers.h"

namespace vkserve::images {
namespace {

constexpr uint32_t kBlockRows = 16;  // that are transposed at once
constexpr size_t kPaddedPixel = 4;   // bytes, so that one move copies it
constexpr size_t kColumnBytes = kBlockRows * kPaddedPixel;
static_assert(kColumnBytes % kLineMultiple == 0);

/// Pillow shrinks a picture's height first if that is more than so many times its width.
constexpr uint32_t kTallRatio = 100;

/// Makes the rows of a picture from the top down, as they are asked for, and keeps the latest.
class Rows {
public:
    /// A row stays until one that is `window` further down is asked for.
    Rows(Size size, uint32_t window)
        : size_(size),
          stride_(round_up(size_t{size.width} * kChannels + 1, kLineMultiple)),
          slots_(window + kBlockRows),
          ring_(stride_ * slots_) {}
    virtual ~Rows() = default;

    /// The first call decides where the rows begin. Each is padded by a byte or more, to a multiple of kLineMultiple.
    const uint8_t* row(uint32_t y) {
        if (made_ == 0) made_ = y;
        while (made_ <= y) made_ += make(made_);
        return slot(y).data();
    }

    [[nodiscard]] Size size() const { return size_; }

protected:
    std::span<uint8_t> slot(uint32_t y) { return {&ring_[y % slots_ * stride_], stride_}; }

private:
    /// Fills the slots of up to kBlockRows rows from `y` on, and returns their number.
    virtual uint32_t make(uint32_t y) = 0;

    Size size_;
    size_t stride_;
    uint32_t slots_;
    std::vector<uint8_t> ring_;  // [slots_][stride_]
    uint32_t made_ = 0;
};

class StoredRows : public Rows {
public:
    StoredRows(const RowSource& source, uint32_t window) : Rows(source.size(), window), source_(source) {}

private:
    uint32_t make(uint32_t y) override {
        const uint32_t count = std::min(kBlockRows, size().height - y);
        std::array<uint8_t*, kBlockRows> rows{};
        for (uint32_t i = 0; i < count; ++i) rows[i] = slot(y + i).data();
        source_.read_rows(y, std::span(rows).first(count));
        return count;
    }

    const RowSource& source_;
};

class ResizedDown : public Rows {
public:
    ResizedDown(Rows& source, const Resize::Pass& pass, uint32_t window)
        : Rows(pass.to, window), source_(source), taps_(pass.taps), lines_(taps_.widest()) {}

private:
    uint32_t make(uint32_t y) override {
        const auto weights = taps_.weights(y);
        for (uint32_t tap = 0; tap < weights.size(); ++tap) lines_[tap] = source_.row(taps_.first(y) + tap);
        weigh_lines(lines_.data(), weights, slot(y));
        return 1;
    }

    Rows& source_;
    const Taps& taps_;
    std::vector<const uint8_t*> lines_;
};

/// Transposes a block of rows, so that a column of it is a line for weigh_lines().
class ResizedAcross : public Rows {
public:
    ResizedAcross(Rows& source, const Resize::Pass& pass, uint32_t window)
        : Rows(pass.to, window),
          source_(source),
          taps_(pass.taps),
          before_(source.size().width * kColumnBytes),
          after_(pass.to.width * kColumnBytes) {
        for (size_t x = 0; x < source.size().width; ++x) lines_.push_back(&before_[x * kColumnBytes]);
    }

private:
    uint32_t make(uint32_t y) override {
        const uint32_t rows = std::min(kBlockRows, size().height - y);
        for (uint32_t i = 0; i < rows; ++i) {
            copy_pixels<kChannels, kColumnBytes>(source_.row(y + i), &before_[i * kPaddedPixel], lines_.size());
        }
        for (uint32_t x = 0; x < size().width; ++x) {
            weigh_lines(&lines_[taps_.first(x)], taps_.weights(x), {&after_[x * kColumnBytes], kColumnBytes});
        }
        for (uint32_t i = 0; i < rows; ++i) {
            copy_pixels<kColumnBytes, kChannels>(&after_[i * kPaddedPixel], slot(y + i).data(), size().width);
        }
        return rows;
    }

    template <size_t FromStep, size_t ToStep>
    static void copy_pixels(const uint8_t* from, uint8_t* to, size_t count) {
#pragma GCC unroll 4
        for (size_t x = 0; x < count; ++x) std::memcpy(to + x * ToStep, from + x * FromStep, kPaddedPixel);
    }

    Rows& source_;
    const Taps& taps_;
    std::vector<uint8_t> before_;  // [source's width][kBlockRows][kPaddedPixel]
    std::vector<uint8_t> after_;   // [width][kBlockRows][kPaddedPixel]
    std::vector<const uint8_t*> lines_;
};

}  // namespace

Resize::Resize(const std::vector<Size>& sizes, Filter filter) {
    Size now = sizes.front();
    const auto set_width = [&](uint32_t width) {
        if (width != now.width) passes_.push_back({true, {width, now.height}, Taps(now.width, width, filter)});
        now.width = width;
    };
    const auto set_height = [&](uint32_t height) {
        if (height != now.height) passes_.push_back({false, {now.width, height}, Taps(now.height, height, filter)});
        now.height = height;
    };
    for (const auto [width, height] : sizes) {
        if (now.height > now.width * kTallRatio && height < now.height) set_height(height);
        set_width(width);
        set_height(height);
    }
}

void Resize::run(const RowSource& from, Mosaic& to, uint32_t band, uint32_t bands) const {
    const auto window_of = [&](size_t pass) {
        return pass < passes_.size() && !passes_[pass].is_across ? passes_[pass].taps.widest() : 1;
    };
    std::vector<std::unique_ptr<Rows>> chain;
    chain.push_back(std::make_unique<StoredRows>(from, window_of(0)));
    for (const Pass& pass : passes_) {
        const uint32_t window = window_of(chain.size());
        if (pass.is_across) {
            chain.push_back(std::make_unique<ResizedAcross>(*chain.back(), pass, window));
        } else {
            chain.push_back(std::make_unique<ResizedDown>(*chain.back(), pass, window));
        }
    }
    const uint32_t height = to.size().height;
    for (uint32_t y = height * band / bands; y < height * (band + 1) / bands; ++y)
        to.write_row(y, chain.back()->row(y));
}

}  // namespace vkserve::images
