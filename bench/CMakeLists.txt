file(GLOB sweeps CONFIGURE_DEPENDS sweeps/*.cpp)
add_executable(sweep_kernels ${sweeps})
vkserve_configure(sweep_kernels)
target_link_libraries(sweep_kernels PRIVATE vkserve_engine)

add_executable(time_masks masks.cpp)
vkserve_configure(time_masks)
target_link_libraries(time_masks PRIVATE vkserve_engine)

add_executable(replay_answers replay.cpp)
vkserve_configure(replay_answers)
target_link_libraries(replay_answers PRIVATE vkserve_server)
