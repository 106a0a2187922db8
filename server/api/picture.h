#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/files/digest.h"
#include "engine/images/picture.h"

namespace vkserve::api {

// Of one request.
inline constexpr size_t kMaxPictures = 64;
inline constexpr uint64_t kMaxRequestPixels = uint64_t{1} << 30;

/// An image file whose headers have passed the checks. What is wrong with it is a 400 that names its place.
class Picture {
public:
    /// `place` is a field's path, or a file's.
    Picture(std::string file, std::string place);

    [[nodiscard]] images::Size size() const { return size_; }

    [[nodiscard]] size_t file_bytes() const { return file_->size(); }
    [[nodiscard]] std::string digest() const { return sha256(*file_); }

    /// Decodes it.
    [[nodiscard]] std::vector<std::shared_ptr<const images::Tile>> make_tiles(const images::Recipe& recipe) const;

    [[nodiscard]] images::Layout lay_out(const images::Recipe& recipe) const;

private:
    std::shared_ptr<const std::string> file_;  // copies share it
    std::string place_;
    images::Size size_;
};

}  // namespace vkserve::api
