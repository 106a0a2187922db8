# CPack reads this once for each kind of package.

if(CPACK_GENERATOR STREQUAL DEB)
    set(CPACK_DEB_COMPONENT_INSTALL ON)
    set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
    set(CPACK_COMPONENTS_ALL program debian)
endif()
