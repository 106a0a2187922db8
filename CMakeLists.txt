cmake_minimum_required(VERSION 3.25)
project(vkserve VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "OpenAI-compatible server for GGUF models on any Vulkan GPU")

option(VKSERVE_TESTS "Build the tests and the benchmark tools" ON)
option(VKSERVE_WERROR "Treat compiler warnings as errors" OFF)
set(VKSERVE_SHADERS_FROM "" CACHE PATH "An up-to-date build folder whose compiled shaders to use")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Includes point one way: server -> engine -> vk.
add_subdirectory(vk)
add_subdirectory(shaders)
add_subdirectory(engine)
add_subdirectory(server)
if(VKSERVE_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()

include(cmake/packaging/install.cmake)
include(cmake/packaging/packages.cmake)
