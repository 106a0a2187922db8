#include "server/chat/jinja/value.h"

#include <algorithm>
#include <array>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/operators.h"
#include "server/chat/jinja/strings.h"

namespace vkserve::jinja {

bool Value::is_true() const {
    if (is_number()) return number() != 0;
    if (const auto* string = get<Text>()) return !string->empty();
    if (const auto* list = get<List*>()) return list->kind == List::Kind::kGenerator || !list->items.empty();
    if (const auto* mapping = get<Dict*>()) return !mapping->entries().empty();
    return is<Object*>();
}

std::string_view Value::type_name() const {
    static constexpr std::array kTypes{"undefined", "none", "bool", "int", "huge int", "float", "str", "list", "dict"};
    static constexpr std::array kLists{"list", "tuple", "dict_keys", "dict_values", "dict_items", "generator"};
    if (const auto* object = get<Object*>()) return object->type_name();
    if (const auto* list = get<List*>()) return kLists[static_cast<size_t>(list->kind)];
    return kTypes[data_.index()];
}

int64_t Value::integer() const {
    if (const auto* whole = get<int64_t>()) return *whole;
    if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
    fail_as_not("an integer");
}

double Value::number() const {
    if (is_integer()) return static_cast<double>(integer());
    if (const auto* real = get<double>()) return *real;
    if (const auto* huge = get<HugeInteger>()) return static_cast<double>(huge->value);
    fail_as_not("a number");
}

Text Value::text() const {
    if (const auto* string = get<Text>()) return *string;
    fail_as_not("a string");
}

Dict& Value::dict() const {
    if (auto* mapping = get<Dict*>()) return *mapping;
    fail_as_not("a mapping");
}

void Value::require_defined() const {
    const auto* undefined = get<Undefined>();
    if (undefined == nullptr) return;
    if (undefined->name.empty()) fail("a value is undefined");
    fail("'{}' is undefined", printable(undefined->name));
}

void Value::fail_as_not(std::string_view wanted) const {
    require_defined();
    fail("expected {}, not {}", wanted, type_name());
}

Items::Items(std::initializer_list<Value> values) {
    for (const Value& value : values) push_back(value);
}

Items Items::borrow(std::span<const Value> values) {
    Items items;
    items.data_ = values.data();
    items.size_ = values.size();
    return items;
}

Items Items::slice(size_t begin, size_t end) const {
    Items part = *this;
    part.data_ += begin;
    part.size_ = end - begin;
    return part;
}

Items Items::reversed() const {
    Items result;
    for (size_t index = size_; index > 0; --index) result.push_back(data_[index - 1]);
    return result;
}

void Items::push_back(const Value& value) {
    if (size_ == kMaxItems) fail("a list has more than {} items", kMaxItems);
    spend(1);
    if (block_ == nullptr || block_->used_end != end() || block_->used_end == block_->end) {
        spend(size_);
        const size_t capacity = std::clamp<size_t>(2 * size_, 2, kMaxItems);
        auto* values = static_cast<Value*>(Heap::current().allocate(capacity * sizeof(Value), alignof(Value)));
        block_ = make<Block>(std::uninitialized_copy(begin(), end(), values), values + capacity);
        data_ = values;
    }
    std::construct_at(block_->used_end++, value);
    ++size_;
}

Items& Items::operator+=(Items tail) {
    for (const Value& value : tail) push_back(value);
    return *this;
}

Items Dict::keys() const {
    Items result;
    for (const Entry& entry : entries_) result.push_back(entry.first);
    return result;
}

Items Dict::pairs() const {
    Items result;
    for (const auto& [key, value] : entries_) result.push_back(make_tuple({key, value}));
    return result;
}

size_t Dict::position_of(const Value& key) const {
    const auto* name = key.get<Text>();
    if (name != nullptr) spend_on_bytes(name->size());
    if (name != nullptr && entries_.size() > kMaxScanned) {
        const auto found = positions_.find(name->view());
        return found == positions_.end() ? entries_.size() : found->second;
    }
    const auto has_key = [&](const Entry& entry) {
        if (name == nullptr) return equals(entry.first, key);
        return entry.first.is<Text>() && entry.first.get<Text>()->view() == name->view();
    };
    return std::ranges::find_if(entries_, has_key) - entries_.begin();
}

void Dict::index_from(size_t first) {
    if (entries_.size() <= kMaxScanned) return;
    for (size_t position = positions_.empty() ? 0 : first; position < entries_.size(); ++position) {
        if (const auto* name = entries_[position].first.get<Text>()) positions_[name->view()] = position;
        spend(1);
    }
}

const Value* Dict::find(const Value& key) const {
    const size_t position = position_of(key);
    return position < entries_.size() ? &entries_[position].second : nullptr;
}

void Dict::set(const Value& key, const Value& value) {
    if (const size_t position = position_of(key); position < entries_.size()) {
        entries_[position].second = value;
        return;
    }
    entries_.emplace_back(key, value);
    index_from(entries_.size() - 1);
}

void Dict::erase(const Value& key) {
    const size_t position = position_of(key);
    if (position == entries_.size()) return;
    entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(position));
    positions_.clear();
    index_from(0);
}

void Object::set_attribute(std::string_view /*name*/, const Value& /*value*/) {
    Value(this).fail_as_not("a namespace");
}

Value Object::call(const Arguments& /*arguments*/) { Value(this).fail_as_not("a function"); }

Items iterate(const Value& value) {
    if (auto* list = value.get<List*>()) {
        return list->kind == List::Kind::kGenerator ? std::exchange(list->items, {}) : list->items;
    }
    if (const auto* dict = value.get<Dict*>()) return dict->keys();
    if (const auto* text = value.get<Text>()) return characters(*text);
    if (value.is<Undefined>()) return {};
    value.fail_as_not("something to iterate over");
}

size_t length(const Value& value) {
    if (const auto* list = value.get<List*>(); list != nullptr && list->kind != List::Kind::kGenerator) {
        return list->items.size();
    }
    if (const auto* dict = value.get<Dict*>()) return dict->entries().size();
    if (const auto* text = value.get<Text>()) return count_characters(text->view());
    if (value.is<Undefined>()) return 0;
    value.fail_as_not("something with a length");
}

}  // namespace vkserve::jinja
