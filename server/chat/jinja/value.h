#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "server/chat/jinja/heap.h"
#include "server/chat/jinja/text.h"

namespace vkserve::jinja {

struct Arguments;
struct List;
class Dict;
class Object;

/// What a missing variable, key or attribute gives. It prints as nothing, and is false and empty; other uses fail.
struct Undefined {
    std::string_view name;  // for messages; may be empty
};

struct None {};

/// An integer from JSON that int64_t cannot hold, such as a schema's maximum. It prints and compares, and no more.
struct HugeInteger {
    uint64_t value;
};

/// A Python value. Lists, dicts and objects are shared by reference and belong to the current Heap.
class Value {
public:
    Value() = default;
    template <typename T>
        requires std::same_as<T, Undefined> || std::same_as<T, None> || std::same_as<T, HugeInteger> ||
                 std::same_as<T, double> || std::same_as<T, Text>
    Value(T value) : data_(value) {}
    template <std::integral T>
    Value(T value) : data_(static_cast<std::conditional_t<std::same_as<T, bool>, bool, int64_t>>(value)) {}
    Value(List* list) : data_(list) {}
    Value(Dict* dict) : data_(dict) {}
    Value(Object* object) : data_(object) {}

    template <typename T>
    [[nodiscard]] bool is() const {
        return std::holds_alternative<T>(data_);
    }

    /// Null if the value is of another type.
    template <typename T>
    [[nodiscard]] auto get() const {
        if constexpr (std::is_pointer_v<T>) {
            return is<T>() ? *std::get_if<T>(&data_) : nullptr;
        } else {
            return std::get_if<T>(&data_);
        }
    }

    // As in Python, a bool is an integer.
    [[nodiscard]] bool is_integer() const { return is<int64_t>() || is<bool>(); }
    [[nodiscard]] bool is_number() const { return is_integer() || is<double>() || is<HugeInteger>(); }
    [[nodiscard]] bool is_true() const;
    [[nodiscard]] std::string_view type_name() const;

    // These fail if the value is of another type.
    [[nodiscard]] int64_t integer() const;
    [[nodiscard]] double number() const;
    [[nodiscard]] Text text() const;
    [[nodiscard]] Dict& dict() const;

    void require_defined() const;
    /// Says that `wanted`, such as "a string", should be here.
    [[noreturn]] void fail_as_not(std::string_view wanted) const;

private:
    std::variant<Undefined, None, bool, int64_t, HugeInteger, double, Text, List*, Dict*, Object*> data_;
};

/// A run of values. Like Text it is a view of memory that never changes, with cheap slices and appends.
class Items {
public:
    Items() = default;
    Items(std::initializer_list<Value> values);

    /// `values` must live as long as the result.
    static Items borrow(std::span<const Value> values);

    [[nodiscard]] const Value* begin() const { return data_; }
    [[nodiscard]] const Value* end() const { return data_ + size_; }
    [[nodiscard]] size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }
    const Value& operator[](size_t index) const { return data_[index]; }
    [[nodiscard]] Items slice(size_t begin, size_t end) const;
    [[nodiscard]] Items reversed() const;

    void push_back(const Value& value);
    Items& operator+=(Items tail);

private:
    struct Block {
        Value* used_end;
        Value* end;
    };

    const Value* data_ = nullptr;
    Block* block_ = nullptr;
    size_t size_ = 0;
};

struct List {
    enum class Kind : uint8_t {
        kList,
        kTuple,
        kKeys,  // this and the next two are a dict's views, which have a length but no indices
        kValues,
        kItems,
        kGenerator,  // what `map` and `select` give: always true, and empty once it has been read
    };

    Items items;
    Kind kind = Kind::kList;

    [[nodiscard]] bool has_indices() const { return kind == Kind::kList || kind == Kind::kTuple; }
};

inline Value make_list(Items items, List::Kind kind = List::Kind::kList) { return make<List>(items, kind); }
inline Value make_tuple(Items items) { return make_list(items, List::Kind::kTuple); }
inline Value make_generator(Items items) { return make_list(items, List::Kind::kGenerator); }

/// Keeps its keys in the order in which they were first set.
class Dict {
public:
    using Entry = std::pair<Value, Value>;

    [[nodiscard]] const std::pmr::vector<Entry>& entries() const { return entries_; }
    [[nodiscard]] Items keys() const;
    [[nodiscard]] Items pairs() const;

    /// Null if the key is absent. The pointer holds until the dict changes.
    [[nodiscard]] const Value* find(const Value& key) const;
    void set(const Value& key, const Value& value);
    void erase(const Value& key);

private:
    static constexpr size_t kMaxScanned = 8;

    [[nodiscard]] size_t position_of(const Value& key) const;
    void index_from(size_t first);

    std::pmr::vector<Entry> entries_{&Heap::current()};
    std::pmr::map<std::string_view, size_t> positions_{&Heap::current()};  // of string keys, past kMaxScanned entries
};

/// Anything else: functions, macros, namespaces, `loop`.
class Object {
public:
    [[nodiscard]] virtual std::string_view type_name() const = 0;
    [[nodiscard]] virtual bool is_callable() const { return false; }
    virtual Value attribute(std::string_view name) { return Undefined{name}; }
    virtual void set_attribute(std::string_view name, const Value& value);
    virtual Value call(const Arguments& arguments);

protected:
    ~Object() = default;
};

/// What a `for` would visit: a list's items, a dict's keys or a string's characters.
Items iterate(const Value& value);

size_t length(const Value& value);

}  // namespace vkserve::jinja
