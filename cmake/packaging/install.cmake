# What `cmake --install` puts below a prefix. Nothing in it names that prefix, so the tree can be moved.

include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)

if(CMAKE_CROSSCOMPILING)
    # Neither can the program's libraries be traced, nor can it be run for its man page.
    install(TARGETS vkserve)
else()
    # Libraries from outside the system's folders, such as those of .env/build, go along. Vulkan's loader is opened at
    # run time, so it stays the system's, like the drivers.
    set_target_properties(vkserve PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/vkserve" INSTALL_REMOVE_ENVIRONMENT_RPATH ON)
    install(CODE "if(POLICY CMP0207)\ncmake_policy(SET CMP0207 NEW)\nendif()")  # paths are normalised, then matched
    install(TARGETS vkserve RUNTIME_DEPENDENCY_SET libraries)
    install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib/vkserve
            PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv)\\.so"
            POST_EXCLUDE_REGEXES "^(/usr)?/lib")

    install(CODE "set(executable \"$<TARGET_FILE:vkserve>\")
                  set(manual \"${PROJECT_BINARY_DIR}/manual\")
                  set(environments \"${CMAKE_PREFIX_PATH}\")
                  set(docs \"${CMAKE_INSTALL_DOCDIR}\")")
    install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/copy_licenses.cmake)
    install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/print_manual.cmake)
    install(FILES ${PROJECT_BINARY_DIR}/manual/vkserve.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES ${PROJECT_BINARY_DIR}/manual/vkserve DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

install(FILES config/systemd/vkserve.service DESTINATION lib/systemd/system)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs config TYPE DOC)

# Only the .deb has these.
install(FILES config/systemd/vkserve.toml DESTINATION /etc/vkserve COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES LICENSE RENAME copyright TYPE DOC COMPONENT debian EXCLUDE_FROM_ALL)
