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
#
# GCC instantiates the templates of a precompiled header again in every file, used or not. That takes 0.6 s for
# <chrono> and for spdlog, which includes it, and 0.7 s for nlohmann. So only targets that mostly need them list them.
function(vkserve_precompile target)
    if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
        target_precompile_headers(${target} PRIVATE
            <algorithm> <cmath> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string>
            <variant> <vector> <fmt/format.h> <fmt/ranges.h> ${ARGN})
    endif()
endfunction()
