#pragma once

#include <string>

#include "engine/base/error.h"

namespace vkserve {

/// The message of the Error that `action` throws; empty if it succeeds.
template <typename Action>
std::string refusal(const Action& action) {
    try {
        static_cast<void>(action());
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

}  // namespace vkserve
