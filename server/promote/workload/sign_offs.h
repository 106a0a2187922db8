#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace vkserve::promote {

/// A person's word on one output of one request.
struct SignOff {
    std::string request;  // its id
    std::string output;   // Output::hash()
    std::string by;
    bool approved = true;
};

/// Errors name the line.
std::vector<SignOff> read_sign_offs(const std::filesystem::path& path);

}  // namespace vkserve::promote
