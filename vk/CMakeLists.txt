vkserve_library(vkserve_vk)
target_link_libraries(vkserve_vk PRIVATE Vulkan::Headers ${CMAKE_DL_LIBS} spdlog::spdlog)
