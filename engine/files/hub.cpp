#include "engine/files/hub.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/files/hub_cache.h"

namespace vkserve {
namespace {

using hub::Listing;

constexpr size_t kMaxListingPages = 100;
constexpr size_t kMaxPageBytes = size_t{16} << 20;
constexpr std::chrono::milliseconds kDeadlineIfCached{3000};  // for a page of the listing

bool is_repository_name(std::string_view name) {
    return hub::is_safe_path(name) && std::ranges::count(name, '/') == 1 && hub::escape_path(name) == name;
}

bool is_offline() {
    const std::string value = ascii_lowercase(hub::environment("HF_HUB_OFFLINE"));
    return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// The query of the next page in a Link header, or nothing. The link's host is ignored: a mirror may name the original,
/// and the token is for the endpoint alone.
std::string next_query(std::string_view links) {
    const size_t relation = links.find("rel=\"next\"");
    if (relation == std::string_view::npos) return {};
    const size_t begin = links.find('?', links.rfind('<', relation));
    const size_t end = links.rfind('>', relation);
    if (begin >= end || end == std::string_view::npos) fail("the hub's link to the next page is malformed");
    return std::string(links.substr(begin, end - begin));
}

class Fetch {
public:
    Fetch(const HubRequest& request, const std::string& repository, std::string quant, bool wants_projector)
        : repository_(repository),
          quant_(std::move(quant)),
          file_(request.file),
          wants_projector_(wants_projector),
          client_(request.cancelled),
          cache_(repository) {}

    [[nodiscard]] HubModel run() const {
        const hub::File first = obtain().front();
        if (!hub::is_gguf(first)) return {cache_.folder()};
        return {cache_.folder() / first.path, wants_projector_ ? find_cached_projector(first) : ""};
    }

private:
    /// Returns the model's files, which are then in the cache.
    [[nodiscard]] Listing obtain() const {
        Listing cached = find_cached();
        if (is_offline()) {
            if (cached.empty()) fail("it is not in {}, and HF_HUB_OFFLINE is set", cache_.folder().string());
            return cached;
        }
        try {
            return update(cached);
        } catch (const hub::Cancelled&) {
            throw;
        } catch (const std::runtime_error& error) {
            if (cached.empty() || find_cached() != cached) throw;
            spdlog::warn("using the cached copy of {}, since it cannot be updated: {}", repository_, error.what());
            return cached;
        }
    }

    /// The model's files if all are in the cache, and otherwise none.
    [[nodiscard]] Listing find_cached() const {
        try {
            const Listing files = hub::choose_files(cache_.saved_listing(), quant_, file_);
            const auto is_here = [&](const hub::File& file) { return cache_.has_any_version(file); };
            return std::ranges::all_of(files, is_here) ? files : Listing();
        } catch (const Error&) {
            return {};
        }
    }

    [[nodiscard]] Listing update(const Listing& cached) const {
        const Listing listing = list_repository(!cached.empty());
        Listing files = hub::choose_files(listing, quant_, file_);
        // A folder is read as a whole, so shards that the repository has dropped must go.
        Listing obsolete;
        std::ranges::copy_if(cached, std::back_inserter(obsolete), [&](const hub::File& old) {
            return !hub::is_gguf(old) && std::ranges::count(listing, old.path, &hub::File::path) == 0;
        });
        Listing wanted = files;
        const Listing projectors = wants_projector_ ? hub::find_projectors(listing, files.front()) : Listing();
        if (!projectors.empty()) wanted.push_back(projectors.front());
        cache_.fetch(client_, wanted, obsolete, listing);
        return files;
    }

    /// With a copy to fall back on, the hub gets one short chance.
    [[nodiscard]] Listing list_repository(bool has_copy) const {
        Listing listing;
        std::string query = "?recursive=true";
        for (size_t pages = 0; !query.empty(); ++pages) {
            if (pages == kMaxListingPages) fail("the list of files has more than {} pages", kMaxListingPages);
            std::string page;
            const auto receive = [&](uint64_t /*position*/, std::string_view bytes) {
                if (page.append(bytes).size() > kMaxPageBytes) fail("the list of files is too large");
            };
            const hub::Transfer transfer{fmt::format("/api/models/{}/tree/main{}", repository_, query), 0, receive,
                                         has_copy ? kDeadlineIfCached : std::chrono::milliseconds(0)};
            const auto attempt = [&] {
                page.clear();
                query = next_query(client_.get(transfer));
            };
            has_copy ? attempt() : client_.retry(attempt);
            std::ranges::move(hub::parse_listing(page), std::back_inserter(listing));
        }
        return listing;
    }

    [[nodiscard]] std::filesystem::path find_cached_projector(const hub::File& model) const {
        const Listing projectors = hub::find_projectors(cache_.saved_listing(), model);
        for (const hub::File& file : projectors) {
            if (cache_.has_any_version(file)) return cache_.folder() / file.path;
        }
        if (!projectors.empty()) {
            spdlog::warn("{} is not in the cache, so the model will take no images", projectors.front().path);
        }
        return {};
    }

    std::string repository_;
    std::string quant_;
    std::string file_;
    bool wants_projector_;
    hub::Client client_;
    hub::Cache cache_;
};

HubModel fetch_from_hub(const HubRequest& request, bool wants_projector) {
    const size_t colon = request.model.find(':');
    const std::string repository = request.model.substr(0, colon);
    if (!is_repository_name(repository)) fail("'{}' is not of the form OWNER/NAME[:QUANT]", printable(request.model));
    const std::string quant = colon == std::string::npos ? "" : request.model.substr(colon + 1);
    try {
        return Fetch(request, repository, quant, wants_projector).run();
    } catch (const std::runtime_error& error) {  // the file system's errors too
        fail("cannot fetch {}: {}", printable(request.model), error.what());
    }
}

}  // namespace

std::filesystem::path fetch_model(const HubRequest& request) { return fetch_from_hub(request, false).model; }

HubModel fetch_model_and_projector(const HubRequest& request) { return fetch_from_hub(request, true); }

}  // namespace vkserve
