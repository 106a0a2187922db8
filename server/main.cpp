#include "server/cli/commands.h"

int main(int argc, char** argv) { return vkserve::cli::run_program({argv + 1, argv + argc}); }
