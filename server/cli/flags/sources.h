#pragma once

// The three places that settings come from. What is wrong in one is an Error that shows no value, as it may be a key.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "server/cli/flags/flag.h"

namespace vkserve::cli {

/// A value that was given for a flag, not yet checked.
struct Setting {
    Spelling spelling;
    std::string value;
    std::string label;  // how it was named, for messages: "--port", "LLAMA_ARG_PORT" or "a.toml: line 3: port"
};

using Settings = std::vector<Setting>;

/// Arguments that belong to no flag go to `operands`, and are an error if that is null.
Settings read_arguments(const Flags& flags, std::span<const std::string> arguments, std::vector<std::string>* operands);

/// An empty variable counts as absent.
Settings read_variables(const Flags& flags);

/// A warning for each variable that looks like a setting, and that no flag has.
std::vector<std::string> unknown_variables(const Flags& flags);

/// Flat TOML with a setting on each line. A key is a flag's long name, and an array repeats the flag.
Settings read_config_file(const Flags& flags, const std::filesystem::path& path);

}  // namespace vkserve::cli
