vkserve_library(vkserve_server)
vkserve_precompile(vkserve_server <spdlog/spdlog.h> <nlohmann/json.hpp>)
target_link_libraries(vkserve_server PUBLIC vkserve_engine PRIVATE CLI11::CLI11 httplib::httplib PkgConfig::utf8proc)
target_compile_definitions(vkserve_server PRIVATE VKSERVE_VERSION="${PROJECT_VERSION}")
# They run once, and CLI11 and long tables are slow to optimise.
file(GLOB flag_sources CONFIGURE_DEPENDS cli/options.cpp cli/flags/*.cpp)
set_source_files_properties(${flag_sources} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_custom_command(
    OUTPUT openapi.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/api/openapi.json -DOUTPUT=openapi.inc
            -P ${PROJECT_SOURCE_DIR}/cmake/embed_text.cmake
    DEPENDS api/openapi.json ${PROJECT_SOURCE_DIR}/cmake/embed_text.cmake)
target_sources(vkserve_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/openapi.inc)
set_source_files_properties(api/routes/openapi.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

add_executable(vkserve main.cpp)
vkserve_configure(vkserve)
target_link_libraries(vkserve PRIVATE vkserve_server)
