vkserve_library(vkserve_engine)
vkserve_precompile(vkserve_engine)
target_link_libraries(vkserve_engine
    PUBLIC fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads
    PRIVATE vkserve_vk vkserve_shaders CURL::libcurl OpenSSL::Crypto hwy::hwy PkgConfig::pcre2 PkgConfig::utf8proc PkgConfig::xxhash)
