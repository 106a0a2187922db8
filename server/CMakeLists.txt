vkserve_library(vkserve_server)
vkserve_precompile(vkserve_server)
target_link_libraries(vkserve_server PUBLIC vkserve_engine PRIVATE CLI11::CLI11 httplib::httplib PkgConfig::utf8proc)
target_compile_definitions(vkserve_server PRIVATE VKSERVE_VERSION="${PROJECT_VERSION}")
# It runs once, and CLI11 is slow to optimise.
set_source_files_properties(cli/options.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_executable(vkserve main.cpp)
vkserve_configure(vkserve)
target_link_libraries(vkserve PRIVATE vkserve_server)
