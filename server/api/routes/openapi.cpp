// /openapi.json.

#include "server/api/endpoints.h"

namespace vkserve::api {

http::Response openapi(const Call& /*call*/) {
    constexpr std::string_view kDocument =
#include "openapi.inc"  // the build makes it of server/api/openapi.json
        ;
    return {std::string(kDocument)};
}

}  // namespace vkserve::api
