# Cross-compiles for 64-bit Arm Linux, against the Debian tree in CMAKE_SYSROOT. scripts/fetch-sysroot makes one.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
    set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
endif()

set(headers ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
set(libraries ${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
if(NOT IS_DIRECTORY ${libraries})
    message(FATAL_ERROR "CMAKE_SYSROOT must hold Debian's arm64 libraries, but ${libraries} is missing. "
                        "Run scripts/fetch-sysroot ${CMAKE_SYSROOT}")
endif()

# Only Debian's own compilers look in the folders that are named after the architecture.
set(CMAKE_CXX_FLAGS_INIT "-idirafter ${headers} -B${libraries}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link,${libraries}")

# Programs, such as glslc, are the host's. Everything else is the target's.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(PKG_CONFIG_ARGN --dont-define-prefix)  # a prefix guessed from a file's place is wrong in those folders
