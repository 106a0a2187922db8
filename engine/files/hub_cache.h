#pragma once

#include <filesystem>
#include <string>

#include "engine/files/hub_client.h"
#include "engine/files/hub_listing.h"

namespace vkserve::hub {

/// One repository's folder in the cache, whose layout docs/downloads.md describes. A file appears under its own name
/// only when it is whole and checked, so reading needs neither a lock nor the right to write.
class Cache {
public:
    /// `repository` is OWNER/NAME.
    explicit Cache(std::string repository);

    [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

    /// What the hub listed when a model was last fetched; empty if none was.
    [[nodiscard]] Listing saved_listing() const;

    /// Some version of the file is here, perhaps not the listed one.
    [[nodiscard]] bool has_any_version(const File& file) const;

    /// Downloads those of `files` that are missing or out of date, then removes `obsolete` and saves `listing`.
    void fetch(const Client& client, const Listing& files, const Listing& obsolete, const Listing& listing) const;

private:
    [[nodiscard]] std::filesystem::path own(const std::filesystem::path& name) const;
    [[nodiscard]] std::filesystem::path hash_record(const File& file) const;
    [[nodiscard]] bool is_current(const File& file) const;

    std::string repository_;
    std::filesystem::path folder_;
};

}  // namespace vkserve::hub
