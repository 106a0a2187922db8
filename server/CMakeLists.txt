vkserve_library(vkserve_server)
vkserve_precompile(vkserve_server)
target_link_libraries(vkserve_server PUBLIC vkserve_engine PRIVATE CLI11::CLI11 httplib::httplib PkgConfig::utf8proc)
target_compile_definitions(vkserve_server PRIVATE VKSERVE_VERSION="${PROJECT_VERSION}")
# They run once, and CLI11 and long tables are slow to optimise.
file(GLOB flag_sources CONFIGURE_DEPENDS cli/options.cpp cli/flags/*.cpp)
set_source_files_properties(${flag_sources} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_executable(vkserve main.cpp)
vkserve_configure(vkserve)
target_link_libraries(vkserve PRIVATE vkserve_server)
