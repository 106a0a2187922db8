vkserve_library(vkserve_server)
vkserve_precompile(vkserve_server <spdlog/spdlog.h> <nlohmann/json.hpp>)
target_link_libraries(vkserve_server PUBLIC vkserve_engine PRIVATE CLI11::CLI11 httplib::httplib PkgConfig::utf8proc)
target_compile_definitions(vkserve_server PRIVATE VKSERVE_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and this file runs once.
set_source_files_properties(cli/flags/config_file.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(http/server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # it configures cpp-httplib

add_custom_command(
    OUTPUT openapi.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/api/openapi.json -DOUTPUT=openapi.inc
            -P ${PROJECT_SOURCE_DIR}/cmake/embed_text.cmake
    DEPENDS api/openapi.json ${PROJECT_SOURCE_DIR}/cmake/embed_text.cmake)
add_custom_target(vkserve_generated DEPENDS openapi.inc)
add_dependencies(vkserve_server vkserve_generated)
target_include_directories(vkserve_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(vkserve main.cpp)
vkserve_configure(vkserve)
target_link_libraries(vkserve PRIVATE vkserve_server)
