#include "engine/files/json_file.h"

#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "engine/files/mapped_file.h"

namespace vkserve {

Json read_json_file(const std::filesystem::path& path) {
    const MappedFile file(path);
    refuse_failed_download(file);
    if (file.bytes().size() > kMaxJsonFileBytes) {
        fail("{}: it has {} bytes, and the limit for JSON is {}", file.name(), file.bytes().size(), kMaxJsonFileBytes);
    }
    Json value = parse_json(file.text(), file.name(), kJsonFileLimits);
    if (!value.is_object()) fail("{}: it should hold a JSON object", file.name());
    return value;
}

const Json& json_member(const Json& object, std::string_view key) {
    static const Json absent;
    const auto found = object.find(key);
    return found == object.end() ? absent : *found;
}

}  // namespace vkserve
