find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Each folder of C++ tests is one program: tests/engine/text becomes test_engine_text.
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM test_files REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
    string(REPLACE "/" "_" name "test_${folder}")
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_executable(${name} ${sources})
    vkserve_configure(${name})
    vkserve_group_by_folder(${name} ${sources})
    target_compile_options(${name} PRIVATE -O0)  # halves the time to build them
    target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main rapidcheck
                                          $<IF:$<BOOL:$<FILTER:${folder},INCLUDE,^server>>,vkserve_server,vkserve_engine>)
    if(NOT first_test)
        set(first_test ${name})
        vkserve_precompile(${name} <gmock/gmock.h>)
    elseif(NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
        target_precompile_headers(${name} REUSE_FROM ${first_test})
    endif()
    add_test(NAME ${name} COMMAND ${name})
endforeach()

# Each file in tests/drivers is a small program through which the Python tests reach the libraries.
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.cpp)
foreach(source IN LISTS drivers)
    cmake_path(GET source STEM name)
    add_executable(drive_${name} ${source})
    vkserve_configure(drive_${name})
    target_compile_options(drive_${name} PRIVATE -O0)
    target_link_libraries(drive_${name} PRIVATE vkserve_server)
endforeach()

# Only scripts/fuzz links these. They are compiled here so that they keep up with the headers, and for clang-tidy.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_targets})
vkserve_configure(fuzz_targets)
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)  # each has the same entry point
target_compile_options(fuzz_targets PRIVATE -O0)
target_link_libraries(fuzz_targets PRIVATE vkserve_server)

# Preloaded into programs by tests/faults.py.
add_library(vulkan_faults MODULE shim/vulkan_faults.cpp)
vkserve_configure(vulkan_faults)
target_compile_options(vulkan_faults PRIVATE -O0)
target_compile_definitions(vulkan_faults PRIVATE SHADER_FOLDER="${PROJECT_BINARY_DIR}/shaders")
target_link_libraries(vulkan_faults PRIVATE Vulkan::Vulkan ${CMAKE_DL_LIBS})
set_target_properties(vulkan_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(promote/planted)
