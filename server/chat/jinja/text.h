#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/text/byte_range.h"

namespace vkserve::jinja {

enum class Origin : uint8_t { kTemplate, kRequest };

/// A UTF-8 string that knows the origin of each of its bytes. It is a view, cheap to copy and to cut, whose bytes never
/// change or move. Appending uses the spare room behind the bytes unless another string has taken it, so a string that
/// grows in a loop takes linear time. Positions are in bytes; strings.h counts characters.
class Text {
public:
    Text() = default;

    /// Borrows `bytes`, which must live as long as the result.
    explicit Text(std::string_view bytes, Origin origin = Origin::kTemplate);

    static Text copy_of(std::string_view bytes, Origin origin = Origin::kTemplate);

    [[nodiscard]] std::string_view view() const { return {data_, size_}; }
    [[nodiscard]] size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] Text slice(size_t begin, size_t end) const;
    [[nodiscard]] Text from(size_t begin) const { return slice(begin, size_); }

    [[nodiscard]] Origin origin_at(size_t position) const;
    /// For what is computed from the whole string: the request, if any byte is the request's.
    [[nodiscard]] Origin origin() const;
    [[nodiscard]] std::vector<ByteRange> request_ranges() const;

    /// These copy the bytes that they add.
    Text& operator+=(const Text& tail);
    Text& operator+=(std::string_view tail) { return *this += Text(tail); }
    void append(std::string_view tail, Origin origin) { *this += Text(tail, origin); }

    /// The filters `safe` and `escape` give markup, and `+` escapes a plain string that it joins to markup.
    [[nodiscard]] bool is_markup() const { return markup_; }
    [[nodiscard]] Text with_markup(bool markup) const;

private:
    /// Room for `capacity` bytes, followed by as many origins.
    struct Block {
        char* used_end;
        char* end;
        size_t capacity;
    };

    void copy_into(Block& block) const;

    const char* data_ = "";
    Block* block_ = nullptr;  // null: the bytes are borrowed, and all have origin_
    uint32_t size_ = 0;
    Origin origin_ = Origin::kTemplate;
    bool markup_ = false;
};

/// Fails if a string of this size would pass kMaxTextBytes.
void check_text_size(size_t bytes);

}  // namespace vkserve::jinja
