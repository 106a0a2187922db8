# Writes the commit of the checkout SOURCE to OUTPUT as a string literal of C++, and touches that file only if it changes.

# `git archive` fills this in, for sources that come without their repository.
set(commit "$Format:%H$")
if(NOT commit MATCHES "^[0-9a-f]+$" AND EXISTS ${SOURCE}/.git)
    set(git git -c safe.directory=${SOURCE} -C ${SOURCE} --no-optional-locks)
    execute_process(COMMAND ${git} rev-parse HEAD OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    execute_process(COMMAND ${git} status --porcelain --untracked-files=no OUTPUT_VARIABLE changes ERROR_QUIET)
endif()

if(commit MATCHES "^[0-9a-f]+$")
    string(SUBSTRING ${commit} 0 12 commit)
    if(changes)
        string(APPEND commit -modified)
    endif()
else()
    set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "\"${commit}\"\n")
