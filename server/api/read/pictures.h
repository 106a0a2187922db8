#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "server/api/backend.h"
#include "server/api/field.h"
#include "server/api/picture.h"

namespace vkserve::api {

/// Gathers a request's pictures, and decodes none. Each add function takes a part of a message, and returns the mark
/// that stands for it in the message's text.
class PictureList {
public:
    explicit PictureList(const Backend& backend) : has_projector_(backend.model->image_recipe.has_value()) {}

    /// OpenAI's `image_url` and `input_image`.
    std::string add_url_part(const Field& part);

    /// Anthropic's `image`.
    std::string add_source_block(const Field& block);

    [[nodiscard]] const std::vector<Picture>& all() const { return pictures_; }

private:
    void check_room(const Field& part) const;
    std::string add(std::string file, const Field& source);

    bool has_projector_;
    std::vector<Picture> pictures_;
    uint64_t pixels_ = 0;
};

}  // namespace vkserve::api
