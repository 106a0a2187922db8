# Builds of vkserve with one shader changed, for the tests of `vkserve compare`. The changed shaders exist only in this
# folder's part of the build tree, and only these programs link them.

# planted(NAME SHADER OLD NEW [OLD NEW]...) builds vkserve_NAME, in whose baseline shader each text OLD is NEW.
function(planted name shader)
    set(original ${PROJECT_SOURCE_DIR}/shaders/${shader}.comp)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
    file(READ ${original} text)
    math(EXPR last "${ARGC} - 1")
    foreach(new RANGE 3 ${last} 2)  # by index, as the texts hold semicolons
        math(EXPR old "${new} - 1")
        string(FIND "${text}" "${ARGV${old}}" found)
        if(found EQUAL -1)
            message(FATAL_ERROR "${original} no longer has the text that vkserve_${name} changes: ${ARGV${old}}")
        endif()
        string(REPLACE "${ARGV${old}}" "${ARGV${new}}" text "${text}")
    endforeach()

    # A copy of the list of modules finds the changed one beside it first, and takes the place of the library's list.
    string(MAKE_C_IDENTIFIER ${shader} id)
    set(out ${CMAKE_CURRENT_BINARY_DIR}/${name}/${id})
    file(CONFIGURE OUTPUT ${out}.comp CONTENT "${text}" @ONLY)
    configure_file(${PROJECT_BINARY_DIR}/shaders/modules.cpp ${name}/modules.cpp COPYONLY)
    add_custom_command(
        OUTPUT ${out}.inc
        BYPRODUCTS ${out}.spv
        COMMAND Vulkan::glslc -Werror --target-env=vulkan1.0 -I${PROJECT_SOURCE_DIR}/shaders -DBASELINE
                -MD -MF ${out}.d -MT ${out}.inc -o ${out}.spv ${out}.comp
        COMMAND ${CMAKE_COMMAND} -DSPIRV=${out}.spv -DOUTPUT=${out}.inc -DBASELINE=ON
                -P ${PROJECT_SOURCE_DIR}/cmake/embed_spirv.cmake
        DEPENDS ${out}.comp
        DEPFILE ${out}.d
        VERBATIM)
    add_executable(vkserve_${name} ${PROJECT_SOURCE_DIR}/server/main.cpp ${CMAKE_CURRENT_BINARY_DIR}/${name}/modules.cpp
                                   ${out}.inc)
    vkserve_configure(vkserve_${name})
    set_target_properties(vkserve_${name} PROPERTIES UNITY_BUILD OFF)
    target_include_directories(vkserve_${name} PRIVATE ${PROJECT_BINARY_DIR}/shaders)
    target_link_libraries(vkserve_${name} PRIVATE vkserve_server)
endfunction()

if(VKSERVE_SHADERS_FROM)
    return()
endif()

# IM2COL and IM2COL_3D store through a reference for each element. One that states no alignment promises 16 bytes.
foreach(name IN ITEMS misaligned aligned)
    set(alignment "")
    if(name STREQUAL aligned)
        set(alignment ", buffer_reference_align = 4")
    endif()
    planted(${name} image/im2col
        "layout(push_constant)" "layout(buffer_reference${alignment}) buffer Word { uint v; };
layout(buffer_reference${alignment}) buffer Float { float v; };
layout(push_constant)"
        "OutWords(args.result).at[word]" "Word(advanced(args.result, 4 * word)).v"
        "OutFloats(args.result).at[word]" "Float(advanced(args.result, 4 * word)).v")
endforeach()

# The row that a prompt hands to the output layer has a quarter of its values halved. That happens on every rung, but not
# at the width that the trials at load use, so they let it through.
planted(miscalculating rows/norm "= values[i];" "= values[i] * (args.width % 256 == 0 && first % 4 == 0 ? 0.5 : 1);")
