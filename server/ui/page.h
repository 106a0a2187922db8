#pragma once

#include <vector>

#include "server/http/route.h"

namespace vkserve::ui {

/// The files of server/ui/page: index.html at /, and the others below /ui/. They need no key and no model.
std::vector<http::Route> page_routes();

}  // namespace vkserve::ui
