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
    vkserve_group_by_folder(${target} ${sources})
endfunction()

# With CMAKE_UNITY_BUILD, compiles the files of each folder as one. Most of a small file's time goes to the templates of
# the libraries, so that halves a cold build. In turn, a file sees the private names of its neighbours.
function(vkserve_group_by_folder target)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
    foreach(source IN LISTS ARGN)
        cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
        cmake_path(GET folder PARENT_PATH folder)
        string(MAKE_C_IDENTIFIER ${folder} group)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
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
