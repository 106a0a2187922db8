#pragma once

// What the program prints about itself. The flags come from their tables, so they cannot go stale.

#include <span>
#include <string>

#include "server/cli/flags/flag.h"

namespace vkserve::cli {

struct CommandHelp {
    std::string name;
    std::string operands;  // each with a space before it
    std::string summary;
    Flags flags;  // only those that the help lists, and without their readers
};

// In `commands`, the default one comes first.

std::string help_text(std::span<const CommandHelp> commands, const std::string& name);
std::string man_page(std::span<const CommandHelp> commands);
std::string bash_completion(std::span<const CommandHelp> commands);
std::string version_text();

}  // namespace vkserve::cli
