# Gives a target the project's include root and warnings.
function(vkserve_configure target)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                             $<$<BOOL:${VKSERVE_WERROR}>:-Werror>)
endfunction()

# A static library of every source file below the current folder, apart from main.cpp.
function(vkserve_library target)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    add_library(${target} STATIC ${sources})
    vkserve_configure(${target})
endfunction()
