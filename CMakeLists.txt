cmake_minimum_required(VERSION 3.25)
project(vkserve VERSION 0.1.0 LANGUAGES CXX)

option(VKSERVE_TESTS "Build the unit tests" ON)
option(VKSERVE_WERROR "Treat compiler warnings as errors" OFF)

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
endif()
