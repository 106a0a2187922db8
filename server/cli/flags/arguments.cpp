// llama-server's command line is not the usual kind, so no library reads it: -np is one flag and not -n with the value
// "p", -fa may or may not have a value, and `_` stands for `-`.

#include <algorithm>
#include <cctype>
#include <optional>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "server/cli/flags/sources.h"

namespace vkserve::cli {
namespace {

struct Argument {
    std::string name;
    std::optional<std::string> value;
};

/// Takes apart "--ctx_size=512" and "-c512".
Argument split(const std::string& text) {
    const bool is_long = text.starts_with("--");
    if (!is_long && text.size() > 2 && std::isalpha(static_cast<unsigned char>(text[2])) == 0) {
        return {text.substr(0, 2), text.substr(text[2] == '=' ? 3 : 2)};
    }
    const size_t equals = text.find('=');
    Argument argument{text.substr(0, equals)};
    std::ranges::replace(argument.name, '_', '-');
    if (equals != std::string::npos) argument.value = text.substr(equals + 1);
    return argument;
}

/// The value may have run into the name, as in "--api-key secret" in one pair of quotes.
[[noreturn]] void refuse_unknown(const Flags& flags, std::string_view given) {
    const auto ends_name = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; };
    const std::string_view name(given.begin(), std::ranges::find_if(given, ends_name));
    if (name != given && find_flag(flags, name).flag != nullptr) fail("{} and its value must be two arguments", name);

    const std::vector<std::string_view> names = all_names(flags);
    const std::string hint = suggestion(name, names);
    for (const std::string_view known : names) {
        if (hint.empty() && name.starts_with(known) && find_flag(flags, known).flag->is_secret) {
            fail("there is no flag {}...; did you mean {} and a value?", known, known);
        }
    }
    fail("there is no flag {}{}", printable(name, 40), hint);
}

/// A long name stays as it was given.
std::string label_of(const Spelling& spelling, const std::string& name) {
    if (name.starts_with("--")) return name;
    return std::string(split_trimmed(spelling.negates ? spelling.flag->negations : spelling.flag->names, ' ').back());
}

bool is_value_of(const Flags& flags, const Spelling& spelling, const std::string& next) {
    if (spelling.flag->is_switch()) return !spelling.negates && (!next.starts_with('-') || next == "-1");
    // Where a script's variable was empty, the next flag stands in the value's place. Only free text can look like one.
    const std::string name = next.starts_with("--") ? split(next).name : next;
    return spelling.flag->value == "TEXT" || find_flag(flags, name).flag == nullptr;
}

}  // namespace

Settings read_arguments(const Flags& flags, std::span<const std::string> arguments,
                        std::vector<std::string>* operands) {
    Settings settings;
    for (size_t i = 0; i < arguments.size(); ++i) {
        if (!arguments[i].starts_with('-') && operands != nullptr) {
            operands->push_back(arguments[i]);
            continue;
        }
        if (!arguments[i].starts_with('-')) {
            fail("there is a stray argument after {}; a value with spaces needs quotes",
                 settings.empty() ? "the command" : settings.back().label);
        }
        auto [name, value] = split(arguments[i]);
        const Spelling spelling = find_flag(flags, name);
        if (spelling.flag == nullptr) refuse_unknown(flags, name);
        const std::string label = label_of(spelling, name);
        const bool may_take_next = i + 1 < arguments.size() && (operands == nullptr || !spelling.flag->is_switch());
        if (!value && may_take_next && is_value_of(flags, spelling, arguments[i + 1])) value = arguments[++i];
        if (!value && !spelling.flag->is_switch()) fail("{} needs a value", label);
        settings.push_back({spelling, value.value_or("on"), label});
    }
    return settings;
}

}  // namespace vkserve::cli
