#include "server/api/picture.h"

#include <fmt/format.h>

#include "server/http/error.h"

namespace vkserve::api {
namespace {

auto blaming_place(const std::string& place, const auto& work) {
    try {
        return work();
    } catch (const Error& error) {
        throw http::ProblemError(
            {.message = fmt::format("'{}': {}", place, error.what()), .code = "invalid_image", .param = place});
    }
}

}  // namespace

Picture::Picture(std::string file, std::string place)
    : file_(std::make_shared<const std::string>(std::move(file))),
      place_(std::move(place)),
      size_(blaming_place(place_, [this] { return images::measure(*file_); })) {}

std::vector<std::shared_ptr<const images::Tile>> Picture::make_tiles(const images::Recipe& recipe) const {
    return blaming_place(place_, [&] { return images::make_tiles(*file_, recipe); });
}

images::Layout Picture::lay_out(const images::Recipe& recipe) const {
    return blaming_place(place_, [&] { return images::lay_out(size_, recipe); });
}

}  // namespace vkserve::api
