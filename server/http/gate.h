#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "server/http/head.h"
#include "server/http/keys.h"
#include "server/http/server.h"

namespace vkserve::http {

/// Decides from its head alone where a request goes, and whether it may.
class Gate {
public:
    Gate(const ServerOptions& options, std::vector<Route> routes);

    /// Null for an unknown path.
    [[nodiscard]] const Route* route_of(std::string_view path) const;

    /// Why a request other than OPTIONS is ruled out, if it is. One that is not has a route.
    [[nodiscard]] std::optional<Problem> refusal(std::string_view method, std::string_view path,
                                                 const Head& head) const;

private:
    Keys keys_;
    Limits limits_;
    std::vector<Route> routes_;
};

}  // namespace vkserve::http
