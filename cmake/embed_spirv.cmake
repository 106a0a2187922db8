# Writes the module SPIRV to OUTPUT as a list of C++ words. With BASELINE, fails unless any Vulkan device with buffer
# addresses can load it.

file(READ ${SPIRV} hex HEX)
string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words "${hex}")

if(BASELINE)
    # The five words of the header, the second being the version, and then every OpCapability.
    set(word "0x[0-9a-f]+,")
    string(REGEX MATCH "^${word}(${word})${word}${word}${word}((0x00020011,${word})*)" start "${words}")
    set(version ${CMAKE_MATCH_1})
    string(REPLACE "0x00020011," "" capabilities "${CMAKE_MATCH_2}")
    if(NOT version STREQUAL "0x00010000," OR NOT capabilities STREQUAL "0x00000001,0x000014e3,")
        message(FATAL_ERROR "${SPIRV} is a baseline shader, so it must be SPIR-V 1.0 with only the capabilities Shader "
                            "and PhysicalStorageBufferAddresses. It has version ${version} capabilities ${capabilities}")
    endif()
endif()

file(WRITE ${OUTPUT} "${words}\n")
