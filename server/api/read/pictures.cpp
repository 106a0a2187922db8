#include "server/api/read/pictures.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/api/read/data_url.h"
#include "server/chat/picture_marks.h"
#include "server/http/error.h"

namespace vkserve::api {

std::string PictureList::add_url_part(const Field& part) {
    check_room(part);
    const Field image = part["image_url"];
    if (const Field id = part["file_id"]; id && !image) refuse_reference(id);
    const Field url = image.json().is_object() ? image["url"] : image;
    return add(read_data_url(url), url);
}

std::string PictureList::add_source_block(const Field& block) {
    check_room(block);
    const Field source = block["source"];
    const std::string type = source["type"].string();
    if (type == "base64") return add(read_base64(source["data"]), source["data"]);
    if (type == "url") return add(read_data_url(source["url"]), source["url"]);
    if (type == "file") refuse_reference(source["file_id"]);
    source["type"].reject("must be base64");
}

void PictureList::check_room(const Field& part) const {
    if (!has_projector_) {
        throw http::ProblemError({
            .message = fmt::format("'{}' asks for image input, but '{}' needs a projector: start the server with "
                                   "--mmproj FILE",
                                   part.path(), part["type"].string()),
            .code = "unsupported_parameter",
            .param = part.path(),
        });
    }
    if (pictures_.size() == kMaxPictures) part.reject(fmt::format("is past the limit of {} images", kMaxPictures));
}

std::string PictureList::add(std::string file, const Field& source) {
    pixels_ += pictures_.emplace_back(std::move(file), source.path()).size().pixels();
    if (pixels_ > kMaxRequestPixels) {
        source.reject(fmt::format("is past the limit of {} pixels for all of a request's images", kMaxRequestPixels));
    }
    return picture_mark(pictures_.size() - 1);
}

}  // namespace vkserve::api
