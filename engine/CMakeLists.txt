vkserve_library(vkserve_engine)
vkserve_precompile(vkserve_engine)
# Each weight format has the same private names, and Highway includes a file once for each instruction set.
file(GLOB loners CONFIGURE_DEPENDS quant/*.cpp cpu/simd/*.cpp images/simd/*.cpp selftest/dispatch.cpp)
set_source_files_properties(${loners} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(vkserve_engine
    PUBLIC fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads
    PRIVATE vkserve_vk vkserve_shaders CURL::libcurl OpenSSL::Crypto hwy::hwy JPEG::JPEG PNG::PNG
            PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)
