#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/base/error.h"
#include "engine/files/tensor_set.h"

namespace vkserve {

/// A GGUF file of version 2 or 3, or a whole set of split ones. It may hold no tensors.
class Gguf {
public:
    /// Each value is the bytes of its type id and its contents, whose extent has been checked.
    using Metadata = std::map<std::string_view, std::span<const std::byte>>;

    enum class Scope : uint8_t { kWhole, kMetadata };

    /// Of split files, `path` is the first: NAME-00001-of-0000N.gguf. With kMetadata, the tensors and the other splits
    /// are not looked at, and tensors() is empty.
    explicit Gguf(const std::filesystem::path& path, Scope scope = Scope::kWhole);

    /// The path, for messages.
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const TensorSet& tensors() const { return tensors_; }

    [[nodiscard]] bool has(std::string_view key) const { return metadata_.contains(key); }
    [[nodiscard]] bool is_array(std::string_view key) const;
    [[nodiscard]] auto keys() const { return std::views::keys(metadata_); }

    /// A metadata value, if the key is there. T is bool, int32_t, uint32_t, uint64_t, float, std::string_view (into
    /// the file), or a std::vector of any of those but uint64_t. An integer of any width converts
    /// if it fits; any other mismatch fails, naming the file and the key.
    template <typename T>
    [[nodiscard]] std::optional<T> find(std::string_view key) const;

    /// Like find(), but a missing key fails too.
    template <typename T>
    [[nodiscard]] T get(std::string_view key) const {
        std::optional<T> value = find<T>(key);
        if (!value) fail("{}: the metadata key {} is missing", name_, key);
        return *std::move(value);
    }

private:
    Metadata read_file(const std::filesystem::path& path, Scope scope);
    void read_other_splits(const std::filesystem::path& first);

    std::string name_;
    TensorSet tensors_;
    Metadata metadata_;
};

}  // namespace vkserve
