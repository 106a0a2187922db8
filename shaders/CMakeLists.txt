# Compiles every shader to SPIR-V and embeds it in the library vkserve_shaders.

# SPIR-V is the same for every processor, so a cross build can take a native build's.
if(VKSERVE_SHADERS_FROM)
    add_library(vkserve_shaders STATIC ${VKSERVE_SHADERS_FROM}/shaders/modules.cpp)
    vkserve_configure(vkserve_shaders)
    return()
endif()

file(GLOB decoders CONFIGURE_DEPENDS formats/*.glsl)
list(TRANSFORM decoders REPLACE ".*/(.*)\\.glsl" "\\1" OUTPUT_VARIABLE formats)

# shader(NAME [BASELINE] [PER_FORMAT]) builds NAME.comp.
#   BASELINE    for any device: the build fails if the module needs more than SPIR-V 1.0 and buffer addresses.
#   PER_FORMAT  once for each decoder in formats/, which the shader includes as "format.glsl"; named NAME.FORMAT.
function(shader name)
    cmake_parse_arguments(arg "BASELINE;PER_FORMAT" "" "" ${ARGN})
    set(modules ${name})
    if(arg_PER_FORMAT)
        list(TRANSFORM formats PREPEND ${name}. OUTPUT_VARIABLE modules)
    endif()
    foreach(module IN LISTS modules)
        string(MAKE_C_IDENTIFIER ${module} id)
        string(REPLACE "${name}." "" format ${module})
        set(out ${CMAKE_CURRENT_BINARY_DIR}/${id})
        add_custom_command(
            OUTPUT ${out}.inc
            BYPRODUCTS ${out}.spv
            COMMAND Vulkan::glslc -Werror --target-env=vulkan$<IF:$<BOOL:${arg_BASELINE}>,1.0,1.2>
                    -I${CMAKE_CURRENT_SOURCE_DIR} $<$<BOOL:${arg_PER_FORMAT}>:-I${CMAKE_CURRENT_BINARY_DIR}/${format}>
                    $<$<BOOL:${arg_BASELINE}>:-DBASELINE>
                    -MD -MF ${out}.d -MT ${out}.inc -o ${out}.spv ${CMAKE_CURRENT_SOURCE_DIR}/${name}.comp
            COMMAND ${CMAKE_COMMAND} -DSPIRV=${out}.spv -DOUTPUT=${out}.inc -DBASELINE=${arg_BASELINE}
                    -P ${PROJECT_SOURCE_DIR}/cmake/embed_spirv.cmake
            DEPENDS ${name}.comp ${PROJECT_SOURCE_DIR}/cmake/embed_spirv.cmake
            DEPFILE ${out}.d
            COMMENT "Compiling shader ${module}"
            COMMAND_EXPAND_LISTS VERBATIM)
        list(APPEND embedded ${out}.inc)
        string(APPEND arrays "constexpr uint32_t ${id}[] = {\n#include \"${id}.inc\"\n};\n")
        string(APPEND entries "    {\"${module}\", ${id}},\n")
    endforeach()
    return(PROPAGATE embedded arrays entries)
endfunction()

foreach(format IN LISTS formats)
    file(CONFIGURE OUTPUT ${format}/format.glsl CONTENT "#include \"formats/${format}.glsl\"\n")
endforeach()

shader(rows/copy BASELINE)
shader(rows/tally BASELINE)
shader(rows/touch BASELINE)
shader(rows/embed BASELINE PER_FORMAT)
shader(rows/norm BASELINE)
shader(rows/glu BASELINE)
shader(rows/layer_norm BASELINE)
shader(rows/blend BASELINE)
shader(rows/soft_max BASELINE)
shader(rows/top_k BASELINE)
shader(rows/get_rows BASELINE)
shader(rows/set_rows BASELINE)
shader(experts/route BASELINE)
shader(experts/teams BASELINE)
shader(experts/sum BASELINE)
shader(experts/product BASELINE PER_FORMAT)
shader(experts/one_row PER_FORMAT)
shader(experts/gate_up PER_FORMAT)
shader(experts/down PER_FORMAT)
shader(experts/matrix PER_FORMAT)
shader(matmul/batched BASELINE)
shader(matmul/baseline BASELINE PER_FORMAT)
shader(matmul/one_row PER_FORMAT)
shader(matmul/tiled PER_FORMAT)
shader(matmul/tiled_input)
shader(matmul/matrix PER_FORMAT)
shader(matmul/narrow)
shader(matmul/probe)
shader(attention/rotate BASELINE)
shader(attention/hadamard BASELINE)
shader(attention/baseline BASELINE)
shader(attention/subgroups)
shader(attention/matrix)
shader(attention/decode)
shader(attention/merge BASELINE)
shader(attention/fold BASELINE)
shader(attention/scores BASELINE)
shader(attention/softmax BASELINE)
shader(attention/mix BASELINE)
shader(delta/convolve BASELINE)
shader(delta/scan BASELINE)
shader(delta/solve BASELINE)
shader(delta/carry BASELINE)
shader(delta/step BASELINE)
shader(delta/remember BASELINE)
shader(delta/gate BASELINE)
shader(image/im2col BASELINE)
shader(image/convolve BASELINE)
shader(image/pool BASELINE)
shader(sampling/summarize BASELINE)
shader(sampling/draw BASELINE)
shader(sampling/score BASELINE)
shader(control/aligned_store BASELINE)

configure_file(modules.cpp.in modules.cpp @ONLY)
add_library(vkserve_shaders STATIC ${CMAKE_CURRENT_BINARY_DIR}/modules.cpp ${embedded})
vkserve_configure(vkserve_shaders)
