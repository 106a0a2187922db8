#include "server/chat/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"
#include "server/chat/jinja/heap.h"

namespace vkserve::jinja {

void check_text_size(size_t bytes) {
    if (bytes > kMaxTextBytes) fail("a string or the output is longer than {} MiB", kMaxTextBytes >> 20);
}

Text::Text(std::string_view bytes, Origin origin) : size_(static_cast<uint32_t>(bytes.size())), origin_(origin) {
    check_text_size(bytes.size());
    if (!bytes.empty()) data_ = bytes.data();
}

Text Text::copy_of(std::string_view bytes, Origin origin) {
    if (bytes.empty()) return {};
    auto* copy = static_cast<char*>(Heap::current().allocate(bytes.size(), 1));
    std::ranges::copy(bytes, copy);
    return Text({copy, bytes.size()}, origin);
}

Text Text::slice(size_t begin, size_t end) const {
    Text part = *this;
    part.data_ += begin;
    part.size_ = static_cast<uint32_t>(end - begin);
    return part;
}

Origin Text::origin_at(size_t position) const {
    return block_ == nullptr ? origin_ : static_cast<Origin>(data_[block_->capacity + position]);
}

Origin Text::origin() const {
    spend_on_bytes(size_);
    for (size_t position = 0; position < size_; ++position) {
        if (origin_at(position) == Origin::kRequest) return Origin::kRequest;
    }
    return Origin::kTemplate;
}

std::vector<ByteRange> Text::request_ranges() const {
    std::vector<ByteRange> ranges;
    for (size_t position = 0; position < size_; ++position) {
        if (origin_at(position) != Origin::kRequest) continue;
        if (ranges.empty() || ranges.back().end != position) ranges.push_back({position, position});
        ++ranges.back().end;
    }
    return ranges;
}

Text Text::with_markup(bool markup) const {
    Text result = *this;
    result.markup_ = markup;
    return result;
}

void Text::copy_into(Block& block) const {
    spend_on_bytes(size_);
    char* origins = block.used_end + block.capacity;
    std::memcpy(block.used_end, data_, size_);
    if (block_ == nullptr) {
        std::memset(origins, static_cast<int>(origin_), size_);
    } else {
        std::memcpy(origins, data_ + block_->capacity, size_);
    }
    block.used_end += size_;
}

Text& Text::operator+=(const Text& tail) {
    if (tail.empty()) return *this;
    const size_t total = size() + tail.size();
    check_text_size(total);
    const bool has_room = block_ != nullptr && block_->used_end == data_ + size_ &&
                          tail.size() <= static_cast<size_t>(block_->end - block_->used_end);
    if (!has_room) {
        const size_t capacity = total + size_ + 24;
        auto* bytes = static_cast<char*>(Heap::current().allocate(2 * capacity, 1));
        auto* block = make<Block>(bytes, bytes + capacity, capacity);
        copy_into(*block);
        data_ = bytes;
        block_ = block;
    }
    tail.copy_into(*block_);
    size_ = static_cast<uint32_t>(total);
    return *this;
}

}  // namespace vkserve::jinja
