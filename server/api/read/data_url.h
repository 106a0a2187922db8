#pragma once

// Files inside a request, as clients really encode them. An error never holds any of the field's text.

#include <string>

#include "server/api/field.h"

namespace vkserve::api {

/// Takes both alphabets, white space and percent-escapes, with or without padding.
std::string read_base64(const Field& field);

/// The bytes of a data: URL, whatever its media type. Any other URL is refused.
std::string read_data_url(const Field& field);

/// For a field that says where a file is, in place of holding it.
[[noreturn]] void refuse_reference(const Field& field);

}  // namespace vkserve::api
