#include "server/cli/options.h"

#include <algorithm>

#include "engine/base/strings.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/sources.h"
#include "server/cli/flags/tables.h"
#include "server/cli/manual.h"

namespace vkserve::cli {
namespace {

struct CommandName {
    Command command;
    const char* name;
    const char* summary;
};

constexpr CommandName kCommands[] = {
    {Command::kServe, "serve", "Serve a model over OpenAI's HTTP API (the default)"},
    {Command::kRun, "run", "Answer one prompt, or chat in the terminal"},
    {Command::kDevices, "devices", "List the Vulkan devices and the kernels that each gets"},
    {Command::kTokenize, "tokenize", "Turn standard input into token ids"},
    {Command::kBench, "bench", "Measure the speed of prefill and decoding"},
    {Command::kPerplexity, "perplexity", "Measure perplexity on a text, and KL divergence from a saved base"},
    {Command::kSelftest, "selftest", "Compare every kernel with the reference, on one device"},
    {Command::kValidate, "validate", "Run a workload, and write a report on this build"},
    {Command::kCompare, "compare", "Judge from two such reports whether a build may be promoted"},
};

bool takes_model(Command command) {
    return command != Command::kDevices && command != Command::kSelftest && command != Command::kCompare;
}

/// Takes the command's name off the front of `arguments`.
const CommandName& take_command(std::vector<std::string>& arguments) {
    if (arguments.empty() || arguments.front().starts_with('-')) return kCommands[0];
    const std::string given = arguments.front();
    arguments.erase(arguments.begin());
    std::vector<std::string_view> names;
    for (const CommandName& command : kCommands) {
        if (given == command.name) return command;
        names.emplace_back(command.name);
    }
    fail("there is no command {}{}", printable(given), suggestion(given, names));
}

Flags flags_of(Options& options) {
    Flags flags{
        {"-h --usage --help", "", "", "Print this and exit"},
        {"--version", "", "", "Print the version, the commit and the kinds of kernel, and exit"},
        {"--man-page", "", "", "Print the manual page and exit"},
        {"--completion-bash", "", "", "Print a completion script for Bash and exit"},
    };
    const auto add = [&](bool applies, std::initializer_list<Flags (*)(Options&)> groups) {
        if (!applies) return;
        for (const auto group : groups) std::ranges::move(group(options), std::back_inserter(flags));
    };
    const auto is = [&options](Command command) { return options.command == command; };
    const bool serves = is(Command::kServe) || is(Command::kValidate);
    const bool generates = serves || is(Command::kRun);
    const std::string config_variable = serves ? "VKSERVE_CONFIG" : "";
    flags.push_back({"--config", config_variable, "PATH", "A TOML file of settings, which flags and variables beat"});
    add(takes_model(options.command), {model_flags});
    add(generates || is(Command::kBench) || is(Command::kPerplexity),
        {device_flags, placement_flags, compute_flags, governor_flags});
    add(is(Command::kSelftest), {device_flags, selftest_flags});
    add(!is(Command::kTokenize) && !is(Command::kCompare), {profile_flags});
    add(generates, {image_flags, speculation_flags, dry_run_flags, sampling_flags, chat_flags});
    add(serves, {server_flags, limit_flags});
    add(is(Command::kRun), {run_flags});
    add(is(Command::kBench), {bench_flags});
    add(is(Command::kPerplexity), {perplexity_flags});
    add(is(Command::kValidate), {validate_flags});
    add(is(Command::kCompare), {compare_flags});
    add(true, {log_flags});
    if (generates) std::ranges::move(foreign_flags(), std::back_inserter(flags));
    return flags;
}

std::vector<CommandHelp> describe_commands() {
    std::vector<CommandHelp> all;
    for (const auto& [command, name, summary] : kCommands) {
        Options defaults{.command = command};
        Flags flags = flags_of(defaults);
        std::erase_if(flags, [](const Flag& flag) { return flag.help.empty(); });
        for (Flag& flag : flags) flag.read = nullptr;
        all.push_back({name, command == Command::kCompare ? " BASELINE.json CANDIDATE.json" : "", summary, flags});
    }
    return all;
}

/// The last that is given for the flag; null if there is none.
const Setting* find_setting(const Settings& settings, const Flags& flags, std::string_view name) {
    const Flag* flag = find_flag(flags, name).flag;
    const auto is_for_flag = [flag](const Setting& setting) { return setting.spelling.flag == flag; };
    const auto found = std::find_if(settings.rbegin(), settings.rend(), is_for_flag);
    return found == settings.rend() ? nullptr : &*found;
}

std::optional<std::string> text_asked_for(const Settings& settings, const Flags& flags, const CommandName& command) {
    const auto has = [&](std::string_view name) { return find_setting(settings, flags, name) != nullptr; };
    if (has("--help")) return help_text(describe_commands(), command.name);
    if (has("--version")) return version_text();
    if (has("--man-page")) return man_page(describe_commands());
    if (has("--completion-bash")) return bash_completion(describe_commands());
    return std::nullopt;
}

/// `lower` without what `higher` beats, and then `higher`.
Settings combine(const Flags& flags, Settings lower, const Settings& higher) {
    const auto drop = [&lower](const Flag* flag) {
        std::erase_if(lower, [flag](const Setting& setting) { return setting.spelling.flag == flag; });
    };
    for (const Setting& setting : higher) {
        drop(setting.spelling.flag);
        for (const auto name : split_trimmed(setting.spelling.flag->overrules, ' ')) drop(find_flag(flags, name).flag);
    }
    lower.insert(lower.end(), higher.begin(), higher.end());
    return lower;
}

void apply(const Setting& setting, Options& options) {
    const Flag& flag = *setting.spelling.flag;
    if (!flag.notice.empty()) options.warnings.push_back(setting.label + " has no effect: " + flag.notice);
    if (!flag.read) return;
    try {
        if (setting.spelling.negates) return flag.read(to_switch(setting.value) ? "off" : "on");
        flag.read(setting.value);
    } catch (const Error& error) {
        if (flag.fallback.empty() || setting.label != flag.variable) fail("{} {}", setting.label, error.what());
        options.warnings.push_back(fmt::format("{}={} is not supported, so {} is used", setting.label,
                                               printable(setting.value), flag.fallback));
        flag.read(flag.fallback);
    }
}

/// Any other backslash stays.
std::string unescaped(std::string_view text) {
    constexpr std::string_view kLetters = R"(nrt'"\)";
    constexpr std::string_view kMeanings = "\n\r\t'\"\\";
    std::string result;
    for (size_t i = 0; i < text.size(); ++i) {
        const size_t escape = text[i] == '\\' && i + 1 < text.size() ? kLetters.find(text[i + 1]) : kLetters.size();
        result += escape < kLetters.size() ? kMeanings[escape] : text[i];
        if (escape < kLetters.size()) ++i;
    }
    return result;
}

void check_model_source(const ModelSource& model) {
    if (model.path.empty() == model.repository.empty()) fail("name one model, with -m PATH or -hf REPO");
    if (!model.file.empty() && model.repository.empty()) fail("--hf-file needs -hf REPO");
}

void settle_bases(PerplexityOptions& options) {
    if (!options.either_base.empty()) {
        std::string& meant = options.compares ? options.base : options.new_base;
        if (!meant.empty()) fail("--kl-divergence-base names a base that another flag has named");
        meant = std::exchange(options.either_base, {});
    }
    if (options.compares && options.base.empty()) fail("--kl-divergence needs --kl-divergence-base PATH");
    if (options.text.empty() && options.base.empty()) {
        fail("name a text with -f PATH, or a base to compare with, with --kl-base PATH");
    }
}

void check_validate(const Options& options) {
    if (options.validate.out.empty() && !options.is_dry_run) fail("name the report to write, with --out PATH");
}

void check_compare(const CompareOptions& options) {
    if (options.reports.size() != 2) fail("name two reports: the baseline's, and then the candidate's");
    if (!options.policy.vuid_ops.empty() && options.policy.vuids.empty()) fail("--vuid-op needs --vuid");
}

void check_penalty_window(const api::BackendOptions& backend) {
    const uint32_t context = backend.load.context;
    if (backend.defaults.sampling.has_penalties() && (context == 0 || context > kMaxPenaltyWindow)) {
        fail("--repeat-last-n -1 needs a -c of at most {}, as penalties cover no more tokens", kMaxPenaltyWindow);
    }
}

std::optional<Options> read_options(std::vector<std::string> arguments) {
    Options options{.validate = {.arguments = arguments}};
    const CommandName& command = take_command(arguments);
    options.command = command.command;
    const Flags flags = flags_of(options);
    std::vector<std::string>* operands = options.command == Command::kCompare ? &options.compare.reports : nullptr;
    Settings settings = read_arguments(flags, arguments, operands);
    if (const std::optional<std::string> text = text_asked_for(settings, flags, command)) {
        fmt::print("{}", *text);
        return std::nullopt;
    }
    settings = combine(flags, read_variables(flags), settings);
    if (const Setting* config = find_setting(settings, flags, "--config");
        config != nullptr && !config->value.empty()) {
        settings = combine(flags, read_config_file(flags, config->value), settings);
    }
    for (const Setting& setting : settings) apply(setting, options);
    if (const Setting* escape = find_setting(settings, flags, "--escape");
        escape == nullptr || to_switch(escape->value) != escape->spelling.negates) {
        for (std::string& stop : options.backend.defaults.stop) stop = unescaped(stop);
    }

    if (!options.backend.load.weights.adapters.empty() &&
        find_setting(settings, flags, "--lora-init-without-apply") != nullptr) {
        fail("--lora-init-without-apply is not supported beside an adapter, as that could never be turned on");
    }

    if (options.lists_devices) return options;
    const bool names_model = !options.model.path.empty() || !options.model.repository.empty();
    const bool needs_model = takes_model(options.command) && (options.validate.url.empty() || options.is_dry_run);
    if (needs_model || names_model) check_model_source(options.model);
    if (options.command == Command::kValidate) check_validate(options);
    if (options.command == Command::kCompare) check_compare(options.compare);
    if (options.command == Command::kPerplexity) settle_bases(options.perplexity);
    if (options.penalises_whole_context) check_penalty_window(options.backend);
    if (options.expects_draft && options.backend.load.weights.draft.empty() && options.draft_repository.empty()) {
        options.warnings.emplace_back("--spec-type draft-simple has no effect: name a draft model with -md or -hfd");
    }
    if (options.command == Command::kServe) {
        std::ranges::move(unknown_variables(flags), std::back_inserter(options.warnings));
    }
    if (options.command == Command::kRun) options.backend.load.sequences = 1;
    if (options.backend.alias.empty() && options.validate.url.empty()) options.backend.alias = options.model.repository;
    return options;
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments) {
    try {
        return read_options(std::move(arguments));
    } catch (const Error& error) {
        throw UsageError(error.what());
    }
}

}  // namespace vkserve::cli
