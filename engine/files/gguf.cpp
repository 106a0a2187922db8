#include "engine/files/gguf.h"

#include <array>
#include <bit>
#include <concepts>
#include <cstring>
#include <vector>

#include "engine/base/integers.h"
#include "engine/base/utf8.h"

namespace vkserve {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read in place");

constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 20;
constexpr uint64_t kMaxNameBytes = 1 << 16;  // of a key or a tensor
constexpr uint64_t kMaxArrayValues = 1 << 24;
constexpr uint32_t kMaxDimensions = 4;
constexpr uint32_t kDefaultAlignment = 32;

/// The types of metadata values, in the order of their ids.
enum class Type : uint8_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

struct TypeFacts {
    std::string_view name;
    uint32_t bytes;  // 0: varies
};

constexpr std::array<TypeFacts, 13> kTypes{{{"uint8", 1},
                                            {"int8", 1},
                                            {"uint16", 2},
                                            {"int16", 2},
                                            {"uint32", 4},
                                            {"int32", 4},
                                            {"float32", 4},
                                            {"bool", 1},
                                            {"string", 0},
                                            {"array", 0},
                                            {"uint64", 8},
                                            {"int64", 8},
                                            {"float64", 8}}};

const TypeFacts& facts(Type type) { return kTypes.at(static_cast<size_t>(type)); }

/// Reads through a file's bytes, never past their end. Its errors name the file and the place.
class Cursor {
public:
    Cursor(std::span<const std::byte> bytes, std::string_view file) : rest_(bytes), file_(file) {}

    /// Says what is read next, such as "tensor" and its name.
    void enter(std::string_view place, std::string_view name = {}) {
        place_ = place;
        name_ = name;
    }

    [[noreturn]] void refuse(std::string_view problem) const {
        fail("{}: {}{}{} {}", file_, place_, name_.empty() ? "" : " ", printable(name_), problem);
    }

    [[nodiscard]] const std::byte* position() const { return rest_.data(); }

    std::span<const std::byte> take(uint64_t size) {
        if (size > rest_.size()) refuse("runs past the end of the file, which is truncated or damaged");
        const std::span<const std::byte> taken = rest_.first(size);
        rest_ = rest_.subspan(size);
        return taken;
    }

    template <typename T>
    T number() {
        T value;
        std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
        return value;
    }

    template <typename T = uint64_t>
    T count(std::string_view of_what, uint64_t limit) {
        const T value = number<T>();
        if (value > limit) refuse(fmt::format("claims {} {}, and the limit is {}", value, of_what, limit));
        return value;
    }

    std::string_view string(uint64_t max_bytes = UINT64_MAX) {
        const std::span<const std::byte> bytes = take(count("bytes for a name", max_bytes));
        return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    }

    Type type() {
        const auto id = number<uint32_t>();
        if (id >= kTypes.size()) refuse(fmt::format("has the unknown value type {}", id));
        return static_cast<Type>(id);
    }

private:
    std::span<const std::byte> rest_;
    std::string_view file_;
    std::string_view place_;
    std::string_view name_;
};

void skip_value(Cursor& cursor) {
    Type type = cursor.type();
    uint64_t count = 1;
    if (type == Type::kArray) {
        type = cursor.type();
        if (type == Type::kArray) cursor.refuse("is an array of arrays, which is not supported");
        count = cursor.count("values", kMaxArrayValues);
    }
    if (type == Type::kString) {
        for (uint64_t i = 0; i < count; ++i) cursor.string();
    } else {
        cursor.take(count * facts(type).bytes);
    }
}

void expect_type(const Cursor& cursor, Type type, bool acceptable, std::string_view wanted) {
    if (!acceptable) cursor.refuse(fmt::format("has the type {}, where {} is needed", facts(type).name, wanted));
}

template <typename Stored, std::integral T>
void read_integer(Cursor& cursor, T& value) {
    const auto stored = cursor.number<Stored>();
    if (!std::in_range<T>(stored)) cursor.refuse(fmt::format("has the value {}, which is out of range", stored));
    value = static_cast<T>(stored);  // NOLINT(bugprone-signed-char-misuse): an int8 is a number here
}

template <std::integral T>
void read_value(Cursor& cursor, Type type, T& value) {
    switch (type) {
        case Type::kU8:
            return read_integer<uint8_t>(cursor, value);
        case Type::kI8:
            return read_integer<int8_t>(cursor, value);
        case Type::kU16:
            return read_integer<uint16_t>(cursor, value);
        case Type::kI16:
            return read_integer<int16_t>(cursor, value);
        case Type::kU32:
            return read_integer<uint32_t>(cursor, value);
        case Type::kI32:
            return read_integer<int32_t>(cursor, value);
        case Type::kU64:
            return read_integer<uint64_t>(cursor, value);
        case Type::kI64:
            return read_integer<int64_t>(cursor, value);
        default:
            expect_type(cursor, type, false, "an integer");
    }
}

void read_value(Cursor& cursor, Type type, bool& value) {
    expect_type(cursor, type, type == Type::kBool, "a bool");
    value = cursor.number<uint8_t>() != 0;
}

void read_value(Cursor& cursor, Type type, float& value) {
    expect_type(cursor, type, type == Type::kF32 || type == Type::kF64, "a float");
    value = type == Type::kF32 ? cursor.number<float>() : static_cast<float>(cursor.number<double>());
}

void read_value(Cursor& cursor, Type type, std::string_view& value) {
    expect_type(cursor, type, type == Type::kString, "a string");
    value = cursor.string();
}

template <typename T>
void read_value(Cursor& cursor, Type type, std::vector<T>& values) {
    expect_type(cursor, type, type == Type::kArray, "an array");
    const Type element_type = cursor.type();
    values.resize(cursor.number<uint64_t>());
    for (auto&& element : values) {
        T value{};
        read_value(cursor, element_type, value);
        element = value;
    }
}

template <typename T>
std::optional<T> find_value(const Gguf::Metadata& metadata, std::string_view file, std::string_view key) {
    const auto found = metadata.find(key);
    if (found == metadata.end()) return std::nullopt;
    Cursor cursor(found->second, file);
    cursor.enter("the metadata key", key);
    T value{};
    read_value(cursor, cursor.type(), value);
    return value;
}

void read_signature(const MappedFile& file, Cursor& cursor) {
    refuse_failed_download(file);
    if (!file.text().starts_with("GGUF")) {
        fail("{}: this is not a GGUF file: it starts with \"{}\"", file.name(), printable(file.text(), 16));
    }
    cursor.take(4);
    const auto version = cursor.number<uint32_t>();
    if (version != 0 && (version & 0xFFFFFFU) == 0) {
        fail("{}: this GGUF file is big-endian, and only little-endian ones are supported", file.name());
    }
    if (version != 2 && version != 3) {
        fail("{}: GGUF version {} is not supported, only versions 2 and 3", file.name(), version);
    }
}

Gguf::Metadata read_metadata(Cursor& cursor, uint64_t key_count) {
    Gguf::Metadata metadata;
    for (uint64_t i = 0; i < key_count; ++i) {
        cursor.enter("the metadata");
        const std::string_view key = cursor.string(kMaxNameBytes);
        cursor.enter("the metadata key", key);
        const std::byte* begin = cursor.position();
        skip_value(cursor);
        if (!metadata.emplace(key, std::span(begin, cursor.position())).second) cursor.refuse("appears twice");
    }
    return metadata;
}

const Format* read_format(Cursor& cursor) {
    const auto id = cursor.number<uint32_t>();
    if (const Format* format = find_format(id)) return format;
    if (gguf_type_name(id).empty()) cursor.refuse(fmt::format("has the unknown type {}", id));
    std::string supported;
    for (const Format* format : all_formats()) supported += fmt::format(" {}", format->name);
    cursor.refuse(fmt::format("has the type {}, which is not supported; these are:{}", gguf_type_name(id), supported));
}

TensorSet::Entry read_tensor_entry(Cursor& cursor, uint32_t alignment) {
    cursor.enter("the tensor table");
    const std::string_view name = cursor.string(kMaxNameBytes);
    cursor.enter("tensor", name);
    FileTensor tensor{.name = std::string(name)};
    tensor.dims.resize(cursor.count<uint32_t>("dimensions", kMaxDimensions));
    for (uint64_t& dim : tensor.dims) dim = cursor.number<uint64_t>();
    tensor.format = read_format(cursor);
    const auto offset = cursor.number<uint64_t>();
    if (offset % alignment != 0) {
        cursor.refuse(fmt::format("has the offset {}, which is not aligned to {} bytes", offset, alignment));
    }
    return {std::move(tensor), offset};
}

/// `index` counts from 0, and file names from 1.
std::string split_suffix(uint32_t index, uint32_t count) {
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

}  // namespace

Gguf::Gguf(const std::filesystem::path& path, Scope scope)
    : name_(printable_path(path)), metadata_(read_file(path, scope)) {
    if (scope == Scope::kWhole && find<uint32_t>("split.count").value_or(1) > 1) read_other_splits(path);
}

Gguf::Metadata Gguf::read_file(const std::filesystem::path& path, Scope scope) {
    MappedFile file(path);
    Cursor cursor(file.bytes(), file.name());
    cursor.enter("the header");
    read_signature(file, cursor);
    const uint64_t tensor_count = cursor.count("tensors", kMaxTensors);
    Metadata metadata = read_metadata(cursor, cursor.count("metadata keys", kMaxKeys));

    const uint32_t alignment =
        find_value<uint32_t>(metadata, file.name(), "general.alignment").value_or(kDefaultAlignment);
    if (!std::has_single_bit(alignment))
        fail("{}: general.alignment is {}, not a power of two", file.name(), alignment);
    std::vector<TensorSet::Entry> entries;  // not reserved: only reading them shows that the count is true
    while (scope == Scope::kWhole && entries.size() < tensor_count) {
        entries.push_back(read_tensor_entry(cursor, alignment));
    }

    const auto header_bytes = static_cast<uint64_t>(cursor.position() - file.bytes().data());
    tensors_.add_file(std::move(file), round_up(header_bytes, alignment), std::move(entries));
    return metadata;
}

void Gguf::read_other_splits(const std::filesystem::path& first) {
    const auto count = get<uint32_t>("split.count");
    const std::string first_suffix = split_suffix(0, count);
    if (get<uint32_t>("split.no") != 0) {
        fail("{}: this is a later part of a split model; give the file whose name ends in {}", name_, first_suffix);
    }
    std::string stem = first.string();
    if (!stem.ends_with(first_suffix)) {
        fail("{}: this is the first of {} split files, so its name must end in {}", name_, count, first_suffix);
    }
    stem.resize(stem.size() - first_suffix.size());

    const auto tensor_count = get<uint32_t>("split.tensors.count");
    for (uint32_t index = 1; index < count; ++index) {
        const std::filesystem::path path = stem + split_suffix(index, count);
        const std::string name = printable_path(path);
        const Metadata metadata = read_file(path, Scope::kWhole);
        const auto says = [&](std::string_view key) { return find_value<uint32_t>(metadata, name, key); };
        if (says("split.no") != index || says("split.count") != count || says("split.tensors.count") != tensor_count) {
            fail("{}: by its metadata, this is not part {} of the split model {}", name, index + 1, name_);
        }
    }
    if (tensors_.all().size() != tensor_count) {
        fail("{}: its {} split files hold {} tensors, but should hold {}", name_, count, tensors_.all().size(),
             tensor_count);
    }
}

bool Gguf::is_array(std::string_view key) const {
    return has(key) && Cursor(metadata_.at(key), name_).type() == Type::kArray;
}

template <typename T>
std::optional<T> Gguf::find(std::string_view key) const {
    return find_value<T>(metadata_, name_, key);
}

template std::optional<bool> Gguf::find(std::string_view) const;
template std::optional<int32_t> Gguf::find(std::string_view) const;
template std::optional<uint32_t> Gguf::find(std::string_view) const;
template std::optional<uint64_t> Gguf::find(std::string_view) const;
template std::optional<float> Gguf::find(std::string_view) const;
template std::optional<std::string_view> Gguf::find(std::string_view) const;
template std::optional<std::vector<bool>> Gguf::find(std::string_view) const;
template std::optional<std::vector<int32_t>> Gguf::find(std::string_view) const;
template std::optional<std::vector<uint32_t>> Gguf::find(std::string_view) const;
template std::optional<std::vector<float>> Gguf::find(std::string_view) const;
template std::optional<std::vector<std::string_view>> Gguf::find(std::string_view) const;

}  // namespace vkserve
