#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace vkserve::shaders {

struct Module {
    std::string_view name;  // as in CMakeLists.txt: "rows/norm", "matmul/one_row.q4_k"
    std::span<const uint32_t> spirv;
};

/// Every shader, as compiled at build time.
std::span<const Module> modules();

}  // namespace vkserve::shaders
