# Runs while installing. Has `executable` print its man page and its completion script into the folder `manual`.

file(MAKE_DIRECTORY ${manual})
execute_process(COMMAND ${executable} --man-page OUTPUT_FILE ${manual}/vkserve.1 COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${executable} --completion-bash OUTPUT_FILE ${manual}/vkserve COMMAND_ERROR_IS_FATAL ANY)
