#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/files/gguf.h"
#include "engine/models/architecture.h"

namespace vkserve::models {

/// The metadata below the architecture's name. It remembers which keys were asked for.
class GgufSettings {
public:
    GgufSettings(const Gguf& file, const Architecture& architecture) : file_(file), architecture_(architecture) {}

    [[nodiscard]] const std::string& file() const { return file_.name(); }
    [[nodiscard]] std::string key(std::string_view name) const {
        return fmt::format("{}.{}", architecture_.name, name);
    }
    [[nodiscard]] bool is_array(std::string_view name) const { return file_.is_array(key(name)); }

    template <typename T>
    [[nodiscard]] T get(std::string_view name) const {
        return file_.get<T>(*asked_.insert(key(name)).first);
    }

    template <typename T>
    [[nodiscard]] T get(std::string_view name, T fallback) const {
        return file_.has(key(name)) ? get<T>(name) : std::move(fallback);
    }

    /// A count, which a file may repeat for every layer.
    [[nodiscard]] uint32_t count(std::string_view name, std::optional<uint32_t> fallback = {}) const;

    /// A count for each of so many layers, which a file may give once for all.
    [[nodiscard]] std::vector<uint32_t> counts(std::string_view name, uint32_t layers) const;

    /// An array with an entry for each of so many layers, or more.
    template <typename T>
    [[nodiscard]] std::vector<T> for_each_layer(std::string_view name, uint32_t layers) const {
        auto values = get<std::vector<T>>(name);
        if (values.size() < layers)
            fail("{}: {} has {} entries, for {} layers", file(), key(name), values.size(), layers);
        return values;
    }

    [[nodiscard]] bool has(std::string_view name) const { return file_.has(key(name)); }

    /// Fails unless the key is absent, or has the one value that we implement.
    template <typename T>
    void expect(std::string_view name, T value) const {
        if (get(name, value) != value) fail("{}: {} is not supported, unless it is {}", file(), key(name), value);
    }

    /// Fails, naming it, if a key was never asked for and could change the results.
    void refuse_unread() const;

private:
    const Gguf& file_;
    const Architecture& architecture_;
    mutable std::set<std::string, std::less<>> asked_;
};

}  // namespace vkserve::models
