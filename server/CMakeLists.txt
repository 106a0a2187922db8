vkserve_library(vkserve_server)
vkserve_precompile(vkserve_server <spdlog/spdlog.h> <nlohmann/json.hpp>)
target_link_libraries(vkserve_server
    PUBLIC vkserve_engine
    PRIVATE CLI11::CLI11 CURL::libcurl httplib::httplib OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::utf8proc
            PkgConfig::yaml PkgConfig::zstd)
set_source_files_properties(version/version.cpp PROPERTIES
    COMPILE_DEFINITIONS VKSERVE_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
# CLI11 is slow to optimise, and this file runs once.
set_source_files_properties(cli/flags/config_file.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(http/server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # it configures cpp-httplib

# Writes a text file of the project to `output`, as a string literal.
function(embed_text output input)
    add_custom_command(
        OUTPUT ${output}
        COMMAND ${CMAKE_COMMAND} -DINPUT=${PROJECT_SOURCE_DIR}/${input} -DOUTPUT=${output}
                -P ${PROJECT_SOURCE_DIR}/cmake/embed_text.cmake
        DEPENDS ${PROJECT_SOURCE_DIR}/${input} ${PROJECT_SOURCE_DIR}/cmake/embed_text.cmake)
endfunction()

embed_text(openapi.inc server/api/openapi.json)
embed_text(default_workload.inc config/promotion/default.yaml)
embed_text(page_style.inc server/promote/render/page.css)
embed_text(man_page.inc server/cli/man_page.roff)
embed_text(completion.inc server/cli/completion.bash)

file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ui/page ui/page/*.*)
foreach(name IN LISTS page_files)
    embed_text(page/${name}.inc server/ui/page/${name})
    list(APPEND page_texts page/${name}.inc)
    string(APPEND page_entries "{\"${name}\",\n#include \"page/${name}.inc\"\n},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "${page_entries}")

add_custom_target(vkserve_generated
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=commit.inc
            -P ${PROJECT_SOURCE_DIR}/cmake/find_commit.cmake
    BYPRODUCTS commit.inc
    DEPENDS openapi.inc default_workload.inc page_style.inc man_page.inc completion.inc ${page_texts}
    COMMENT "Finding the commit")
add_dependencies(vkserve_server vkserve_generated)
target_include_directories(vkserve_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(vkserve main.cpp)
vkserve_configure(vkserve)
target_link_libraries(vkserve PRIVATE vkserve_server)
