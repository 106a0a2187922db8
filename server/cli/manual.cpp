#include "server/cli/manual.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/base/strings.h"
#include "engine/gpu/devices.h"
#include "engine/selftest/dispatch.h"
#include "server/version/version.h"

namespace vkserve::cli {
namespace {

constexpr std::string_view kManPage =
#include "man_page.inc"
    ;

constexpr std::string_view kCompletionScript =
#include "completion.inc"
    ;

std::vector<std::string> spellings(const Flag& flag) {
    const std::string all = flag.names + " " + flag.negations;
    const std::vector<std::string_view> names = split_trimmed(all, ' ');
    return {names.begin(), names.end()};
}

/// Puts `text` in the place of `mark`.
std::string filled(std::string_view form, std::string_view mark, std::string_view text) {
    return std::string(form).replace(form.find(mark), mark.size(), text);
}

std::string to_roff(std::string_view text) {
    std::string roff = R"(\&)";  // so that no line begins with a request
    for (const char letter : text) {
        if (letter == '-' || letter == '\\') roff += '\\';
        roff += letter == '\\' ? 'e' : letter;
    }
    return roff;
}

std::string man_entry(const Flag& flag) {
    std::string entry = fmt::format(".TP\n\\fB{}\\fR", to_roff(fmt::to_string(fmt::join(spellings(flag), ", "))));
    if (!flag.value.empty()) entry += fmt::format(" \\fI{}\\fR", to_roff(flag.value));
    entry += fmt::format("\n{}\n", to_roff(flag.help));
    return flag.variable.empty() ? entry : entry + fmt::format("(\\fB${}\\fR)\n", flag.variable);
}

/// Flags that are among `described` are only named.
std::string man_section(const CommandHelp& command, const Flags& described) {
    std::string section =
        fmt::format(".SS vkserve {}{}\n{}.\n", command.name, command.operands, to_roff(command.summary));
    std::vector<std::string> shared;
    for (const Flag& flag : command.flags) {
        const auto is_same = [&flag](const Flag& other) {
            return other.names == flag.names && other.help == flag.help;
        };
        if (std::ranges::any_of(described, is_same)) {
            shared.push_back(to_roff(split_trimmed(flag.names, ' ').back()));
        } else {
            section += man_entry(flag);
        }
    }
    if (shared.empty()) return section;
    return section + fmt::format(".PP\nAs for \\fBserve\\fR:\n{}.\n", fmt::join(shared, ",\n"));
}

/// What follows the flag: "none", "file", "other", or its few values with bars between.
std::string value_kind(const Flag& flag) {
    if (flag.is_switch()) return "none";
    if (flag.value == "PATH") return "file";
    std::vector<std::string_view> words = split_trimmed(flag.value, '|');
    std::erase_if(words, [](std::string_view word) { return word != ascii_lowercase(word); });
    return words.empty() ? "other" : fmt::to_string(fmt::join(words, "|"));
}

}  // namespace

std::string help_text(std::span<const CommandHelp> commands, const std::string& name) {
    const auto command = std::ranges::find(commands, name, &CommandHelp::name);
    std::string text = fmt::format("{}\n\nUsage: vkserve {}{} [FLAGS]\n\n", command->summary, name, command->operands);
    for (const Flag& flag : command->flags) {
        text += fmt::format("  {}", fmt::join(spellings(flag), ", "));
        if (!flag.value.empty()) text += " " + flag.value;
        if (!flag.variable.empty()) text += fmt::format("  (${})", flag.variable);
        text += fmt::format("\n      {}\n", flag.help);
    }
    if (command != commands.begin()) return text;
    text += "\nllama-server's other flags get a notice, or are refused if answers would differ.\n";
    text += "\nCommands, each with its own --help:\n";
    for (const CommandHelp& other : commands) text += fmt::format("  {:12}{}\n", other.name, other.summary);
    return text;
}

std::string man_page(std::span<const CommandHelp> commands) {
    std::string sections = man_section(commands.front(), {});
    for (const CommandHelp& command : commands.subspan(1)) sections += man_section(command, commands.front().flags);
    return filled(filled(kManPage, "@VERSION@", version()), "@COMMANDS@\n", sections);
}

std::string bash_completion(std::span<const CommandHelp> commands) {
    std::string table;
    for (const CommandHelp& command : commands) {
        for (const Flag& flag : command.flags) {
            for (const std::string& name : spellings(flag)) {
                table += fmt::format("{} {} {}\n", command.name, name, value_kind(flag));
            }
        }
    }
    return filled(kCompletionScript, "@FLAGS@\n", table);
}

std::string version_text() {
    return fmt::format("vkserve {}\ncommit: {}\nGPU kernels: {}\nCPU kernels: {}\n", version(), commit(),
                       fmt::join(gpu::built_rungs(), "; "), fmt::join(selftest::built_targets(), "; "));
}

}  // namespace vkserve::cli
