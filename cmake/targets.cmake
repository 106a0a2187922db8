# Gives a target the project's include root and warnings.
function(vkserve_configure target)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                             $<$<BOOL:${VKSERVE_WERROR}>:-Werror>)
endfunction()

# A static library of every source file below the current folder, apart from main.cpp.
function(vkserve_library target)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    add_library(${target} STATIC ${sources})
    vkserve_configure(${target})
endfunction()

# Precompiles the headers that most files parse, and any that are given, which takes a third off a cold build.
# A compiler cache could not keep the results, so it goes without.
function(vkserve_precompile target)
    if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
        target_precompile_headers(${target} PRIVATE
            <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string>
            <variant> <vector> <fmt/format.h> <fmt/ranges.h> <spdlog/spdlog.h> <nlohmann/json.hpp> ${ARGN})
    endif()
endfunction()
