#include <cstdio>
#include <cstdlib>

#include "server/cli/commands.h"

int main(int argc, char** argv) {
    const int status = vkserve::cli::run_program({argv + 1, argv + argc});
    if (status == 0) return 0;
    std::fflush(nullptr);
    std::_Exit(status);  // a driver's own exit handlers can hang on a device that has failed
}
