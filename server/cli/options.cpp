#include "server/cli/options.h"

#include <fmt/ranges.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <ranges>

#include "engine/base/utf8.h"
#include "engine/gpu/devices.h"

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
};

bool takes_model(Command command) { return command != Command::kDevices && command != Command::kSelftest; }

constexpr int32_t kMostCount = std::numeric_limits<int32_t>::max();

// The readers of values throw an Error whose message follows the flag's name.

template <typename T>
T to_number(std::string_view text, std::type_identity_t<T> least, std::type_identity_t<T> most) {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most) return value;
    fail("takes {} from {} to {}, not '{}'", std::integral<T> ? "an integer" : "a number", least, most,
         printable(text));
}

bool to_switch(const std::string& text) {
    const auto is_any = [&text](std::initializer_list<const char*> words) {
        return std::ranges::count(words, text) > 0;
    };
    if (is_any({"on", "true", "enabled", "1"})) return true;
    if (is_any({"off", "false", "disabled", "0"})) return false;
    fail("takes on or off, not '{}'", printable(text));
}

using Reader = std::function<void(const std::string&)>;

Reader text_into(std::string& setting) {
    return [&setting](const std::string& text) { setting = text; };
}

Reader path_into(std::string& setting) {
    return [&setting](const std::string& text) {
        if (text.empty()) fail("takes a path");
        setting = text;
    };
}

Reader number_into(float& setting, api::Range range) {
    return [&setting, range](const std::string& text) {
        setting = static_cast<float>(to_number<double>(text, range.least, range.most));
    };
}

/// llama-server spells "automatic" and "off" as 0 or as -1.
Reader count_into(uint32_t& setting) {
    return [&setting](const std::string& text) { setting = std::max(to_number<int32_t>(text, -1, kMostCount), 0); };
}

Reader list_into(std::vector<uint32_t>& setting, uint32_t least) {
    return [&setting, least](const std::string& text) {
        setting.clear();
        for (const auto item : std::views::split(text, ',')) {
            setting.push_back(to_number<uint32_t>({item.begin(), item.end()}, least, kMostCount));
        }
        if (setting.empty()) fail("takes a comma-separated list of integers");
    };
}

/// Appends the names of a comma-separated list, which may be in lower case.
Reader names_into(std::vector<std::string>& setting, std::vector<std::string> known) {
    return [&setting, known = std::move(known)](const std::string& text) {
        const std::string list = text.empty() ? "," : text;
        for (const auto item : std::views::split(list, ',')) {
            std::string name;
            for (const unsigned char letter : item) name += static_cast<char>(std::toupper(letter));
            if (std::ranges::count(known, name) == 0) {
                fail("takes some of {}, not '{}'", fmt::join(known, ", "), printable({item.begin(), item.end()}));
            }
            setting.push_back(name);
        }
    };
}

template <typename T>
Reader choice_into(T& setting, std::map<std::string, std::type_identity_t<T>> choices) {
    return [&setting, choices = std::move(choices)](const std::string& text) {
        const auto found = choices.find(text);
        if (found == choices.end()) {
            fail("takes one of {}, not '{}'", fmt::join(std::views::keys(choices), ", "), printable(text));
        }
        setting = found->second;
    };
}

struct Flag {
    std::string short_name;  // may have several letters; empty if there is none
    std::string long_name;
    std::string variable;  // empty if there is none
    std::string value;     // its name in the help
    std::string help;
};

/// The flags of one command, which write into an Options.
class Parser {
public:
    Parser(const CommandName& command, Options& options) : app_(command.summary), options_(options) {
        app_.usage(fmt::format("Usage: vkserve {} [OPTIONS]", command.name));
        app_.set_version_flag("--version", "vkserve " VKSERVE_VERSION);
        app_.add_flag("-v,--verbose", options_.verbose, "Log more, such as every request's path and status");
        add_flags_of(command.command);
        if (command.command == Command::kServe) list_commands();
    }

    /// Returns false after printing the help or the version.
    bool parse(std::vector<std::string> arguments) {
        lengthen_short_names(arguments);
        let_a_model_flag_beat_both_variables(arguments);
        std::ranges::reverse(arguments);  // as CLI11 wants them
        try {
            app_.parse(arguments);
        } catch (const CLI::Success& request) {
            app_.exit(request);
            return false;
        } catch (const CLI::ParseError& error) {
            throw UsageError(printable(error.what(), 300));
        }
        return true;
    }

    void warn_of_unread_variables() {
        for (char** entry = environ; *entry != nullptr; ++entry) {
            const std::string name(*entry, std::strcspn(*entry, "="));
            if (name.starts_with("LLAMA_ARG_") && std::ranges::count(variables_, name) == 0) {
                options_.warnings.push_back(fmt::format("{} is not supported and has no effect", printable(name)));
            }
        }
    }

private:
    void add_flags_of(Command command) {
        const bool generates = command == Command::kServe || command == Command::kRun;
        if (takes_model(command)) add_model_flags();
        if (command != Command::kTokenize) add_profile_flag();
        if (generates || command == Command::kBench || command == Command::kPerplexity) add_compute_flags();
        if (generates) add_generation_flags();
        if (command == Command::kServe) add_server_flags();
        if (command == Command::kBench) add_bench_flags();
        if (command == Command::kPerplexity) add_perplexity_flags();
        if (command == Command::kSelftest) add_selftest_flags();
        if (command == Command::kRun) {
            add({"-p", "--prompt", "", "TEXT", "Answer this message and exit"},
                [this](const std::string& text) { options_.prompt = text; });
        }
    }

    void add_model_flags() {
        ModelSource& model = options_.model;
        add({"-m", "--model", "LLAMA_ARG_MODEL", "PATH", "A GGUF file or a Hugging Face folder"},
            text_into(model.path));
        add({"-hf", "--hf-repo", "LLAMA_ARG_HF_REPO", "REPO[:QUANT]", "Download the model from Hugging Face"},
            text_into(model.repository));
        add({"-hff", "--hf-file", "LLAMA_ARG_HF_FILE", "FILE", "The repository's file, in place of QUANT"},
            text_into(model.file));
    }

    void add_profile_flag() {
        const std::vector<std::string> names = gpu::profile_names();
        const std::string choices = fmt::format("{}", fmt::join(names, ", "));
        add({"", "--device-profile", "", "NAME", "Treat the device as a weaker one: " + choices},
            [this, names, choices](const std::string& text) {
                if (std::ranges::count(names, text) == 0) fail("takes one of {}, not '{}'", choices, printable(text));
                options_.backend.load.device_profile = text;
            });
    }

    void add_device_flags() {
        runtime::LoadOptions& load = options_.backend.load;
        add({"-dev", "--device", "LLAMA_ARG_DEVICE", "NAME", "A name from `vkserve devices`, or none for the CPU"},
            text_into(load.device));
        add({"-t", "--threads", "LLAMA_ARG_THREADS", "N", "Threads that compute on the CPU"}, count_into(load.threads));
    }

    void add_compute_flags() {
        runtime::LoadOptions& load = options_.backend.load;
        add_device_flags();
        add({"-ngl", "--n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS", "N", "At most this many layers on the GPU, or all"},
            [&load](const std::string& text) {
                load.gpu_layers = text == "all" || text == "auto" ? -1 : to_number<int32_t>(text, -2, kMostCount);
            });
        long_names_["--gpu-layers"] = "--n-gpu-layers";
        add({"-b", "--batch-size", "LLAMA_ARG_BATCH", "N", "Most tokens in one step"}, count_into(load.batch));
        add({"-ub", "--ubatch-size", "LLAMA_ARG_UBATCH", "N", "The same; the smaller of the two counts"},
            count_into(load.micro_batch));
        add_switch({"-fa", "--flash-attn", "LLAMA_ARG_FLASH_ATTN", "on|off|auto", "Fused attention"},
                   [&load](const std::string& text) {
                       load.flash_attention = text == "auto" || text == "-1" || to_switch(text);
                   });
        add_cache_type({"-ctk", "--cache-type-k", "LLAMA_ARG_CACHE_TYPE_K", "TYPE", "How keys are cached"},
                       load.cache_types.keys);
        add_cache_type({"-ctv", "--cache-type-v", "LLAMA_ARG_CACHE_TYPE_V", "TYPE", "How values are cached"},
                       load.cache_types.values);
        app_.add_flag("--check-results", load.check_results, "Compare each op with the reference; very slow");
        add_switch({"", "--deterministic", "", "on|off", "Results do not depend on the batch or the prefix cache"},
                   [&load](const std::string& text) { load.deterministic = to_switch(text); });
    }

    /// An environment may be meant for llama-server, which has more types. So there an unknown one is only a warning.
    void add_cache_type(Flag flag, ops::CacheType& setting) {
        flag.help += fmt::format(": {}; default: f16", fmt::join(ops::kCacheTypeNames, ", "));
        add(flag, [this, &setting, variable = flag.variable](const std::string& text) {
            const char* inherited = std::getenv(variable.c_str());
            if (inherited != nullptr && text == inherited && std::ranges::count(ops::kCacheTypeNames, text) == 0) {
                options_.warnings.push_back(
                    fmt::format("{}={} is not supported, so f16 is used", variable, printable(text)));
            } else {
                setting = ops::parse_cache_type(text);
            }
        });
    }

    void add_generation_flags() {
        api::BackendOptions& backend = options_.backend;
        api::Settings& defaults = backend.defaults;
        Sampling& sampling = defaults.sampling;
        add({"-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE", "N", "Tokens in the KV cache, which all requests share"},
            count_into(backend.load.context));
        add({"-n", "--n-predict", "LLAMA_ARG_N_PREDICT", "N", "Most tokens in an answer; -1: no limit"},
            [&defaults](const std::string& text) {
                const auto tokens = to_number<int32_t>(text, -2, kMostCount);
                defaults.max_tokens = tokens < 0 ? std::nullopt : std::optional<uint32_t>(tokens);
            });
        long_names_["--predict"] = "--n-predict";
        add({"-s", "--seed", "", "N", "The seed for sampling; -1: random"}, [&defaults](const std::string& text) {
            const auto seed = to_number<int64_t>(text, -1, std::numeric_limits<int64_t>::max());
            defaults.seed = api::fixed_seed(static_cast<uint64_t>(seed));
        });
        add({"", "--temp", "", "X", "Temperature; 0: greedy"}, number_into(sampling.temperature, api::kTemperatures));
        add({"", "--top-k", "LLAMA_ARG_TOP_K", "N", "Top-k sampling; 0: off"}, count_into(sampling.top_k));
        add({"", "--top-p", "", "X", "Top-p sampling; 1: off"}, number_into(sampling.top_p, api::kProbabilities));
        add({"", "--min-p", "", "X", "Min-p sampling; 0: off"}, number_into(sampling.min_p, api::kProbabilities));
        add({"", "--repeat-penalty", "", "X", "Penalty for recent tokens; 1: off"},
            number_into(sampling.repeat_penalty, api::kRepeatPenalties));
        add({"", "--chat-template-file", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "PATH", "Jinja, in place of the model's"},
            [&backend](const std::string& text) { backend.chat_template_file = text; });
        app_.add_flag("--jinja", "No effect: templates are always Jinja");
        add({"", "--chat-template", "LLAMA_ARG_CHAT_TEMPLATE", "JINJA", "The same as text, or a name such as chatml"},
            text_into(backend.chat_template));
        add_chat_flags();
    }

    void add_chat_flags() {
        api::ChatDefaults& chat = options_.backend.chat;
        add({"", "--chat-template-kwargs", "LLAMA_CHAT_TEMPLATE_KWARGS", "JSON", "Variables for the template"},
            text_into(chat.template_variables));
        add_switch({"-rea", "--reasoning", "LLAMA_ARG_REASONING", "on|off|auto", "Whether the model reasons"},
                   [&chat](const std::string& text) {
                       chat.reasoning = text == "auto" ? std::nullopt : std::optional(to_switch(text));
                   });
        add({"", "--reasoning-format", "LLAMA_ARG_THINK", "FORMAT", "Where reasoning goes"},
            choice_into(chat.reasoning_format, {{"auto", ReasoningFormat::kApart},
                                                {"deepseek", ReasoningFormat::kApart},
                                                {"deepseek-legacy", ReasoningFormat::kBoth},
                                                {"none", ReasoningFormat::kInline}}));
        add({"", "--reasoning-budget", "LLAMA_ARG_THINK_BUDGET", "N", "Most tokens of reasoning; -1: no limit"},
            [&chat](const std::string& text) {
                const auto tokens = to_number<int32_t>(text, -1, kMostCount);
                chat.reasoning_budget = tokens < 0 ? std::nullopt : std::optional<uint32_t>(tokens);
            });
        add_switch({"", "--no-prefill-assistant", "", "", "Do not continue a final assistant message"},
                   [&chat](const std::string& text) { chat.prefills_assistant = !to_switch(text); });
    }

    void add_server_flags() {
        http::ServerOptions& http = options_.http;
        add({"", "--host", "LLAMA_ARG_HOST", "ADDRESS", "The address to listen on; default: " + http.host},
            [&http](const std::string& text) {
                if (text.empty()) fail("takes an address, such as 127.0.0.1 or 0.0.0.0");
                http.host = text;
            });
        add({"", "--port", "LLAMA_ARG_PORT", "N", fmt::format("0: any free one; default: {}", http.port)},
            [&http](const std::string& text) { http.port = to_number<uint16_t>(text, 0, 65535); });
        add({"", "--api-key", "LLAMA_API_KEY", "KEYS", "Comma-separated keys, one of which a request must bring"},
            [&http](const std::string& text) {
                if (text.find_first_not_of(", ") == std::string::npos) fail("holds no key");
                http.api_keys += text + ',';
            });
        add({"-a", "--alias", "LLAMA_ARG_ALIAS", "NAME", "The model's name in the API"},
            text_into(options_.backend.alias));
        add({"-np", "--parallel", "LLAMA_ARG_N_PARALLEL", "N", "Most requests that run at once"},
            count_into(options_.backend.load.sequences));

        app_.add_flag("--kv-unified", "No effect: all requests always share one KV cache");
        long_names_["-kvu"] = "--kv-unified";
        add({"-cram", "--cache-ram", "LLAMA_ARG_CACHE_RAM", "MIB",
             "No effect: prompts are cached in the KV cache alone"},
            [this](const std::string& text) {
                if (to_number<int32_t>(text, -1, kMostCount) == 0) return;
                options_.warnings.emplace_back("--cache-ram has no effect: prompts are cached in the KV cache alone");
            });
        add_switch({"", "--metrics", "LLAMA_ARG_ENDPOINT_METRICS", "on|off", "Serve /metrics, for Prometheus"},
                   [this](const std::string& text) { options_.backend.shows_metrics = to_switch(text); });
        add_switch({"", "--slots", "LLAMA_ARG_ENDPOINT_SLOTS", "on|off", "Serve /slots; default: on"},
                   [this](const std::string& text) { options_.backend.shows_slots = to_switch(text); });
        add_switch({"", "--no-slots", "", "", "Do not serve /slots"},
                   [this](const std::string& text) { options_.backend.shows_slots = !to_switch(text); });
        add_switch({"", "--embeddings", "LLAMA_ARG_EMBEDDINGS", "on|off", "Serve /v1/embeddings"},
                   [this](const std::string& text) { options_.backend.serves_embeddings = to_switch(text); });
        long_names_["--embedding"] = "--embeddings";
        add({"", "--pooling", "LLAMA_ARG_POOLING", "KIND", "How a text's tokens become one embedding"},
            choice_into(options_.backend.pooling, {{"none", Pooling::kNone},
                                                   {"mean", Pooling::kMean},
                                                   {"cls", Pooling::kFirst},
                                                   {"last", Pooling::kLast}}));
    }

    void add_bench_flags() {
        BenchOptions& bench = options_.bench;
        add({"-p", "--n-prompt", "", "N,...", "Prompt lengths to time; 0: none"}, list_into(bench.prefill, 0));
        add({"-n", "--n-gen", "", "N,...", "Numbers of decoded tokens to time; 0: none"}, list_into(bench.decode, 0));
        add({"-d", "--n-depth", "", "N,...", "Tokens already in the cache"}, list_into(bench.depths, 0));
        add({"", "--sequences", "", "N,...", "Sequences that run at once"}, list_into(bench.sequences, 1));
        add({"-r", "--repetitions", "", "N", "Timed runs of each case"},
            [&bench](const std::string& text) { bench.repetitions = to_number<uint32_t>(text, 1, kMostCount); });
        app_.add_flag("--json", bench.json, "Print JSON");
        app_.add_flag("--profile", bench.profile, "Also give the time for each kernel");
    }

    void add_perplexity_flags() {
        PerplexityOptions& perplexity = options_.perplexity;
        add({"-f", "--file", "", "PATH", "The text, in UTF-8; a base can stand in for it"}, path_into(perplexity.text));
        add({"-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE", "N", "Tokens in a window; default: the base's, else 512"},
            [&perplexity](const std::string& text) { perplexity.window = to_number<uint32_t>(text, 0, kMostCount); });
        add({"", "--chunks", "", "N", "Most windows; -1: all"}, count_into(perplexity.most_windows));
        add({"-np", "--parallel", "", "N", "Windows that share each step"}, count_into(perplexity.parallel));
        add({"", "--kl-base", "", "PATH", "Compare with this base"}, path_into(perplexity.base));
        add({"", "--save-base", "", "PATH", "Write a base to this new file"}, path_into(perplexity.new_base));
        add({"", "--kl-divergence-base", "", "PATH", "With --kl-divergence, --kl-base; without it, --save-base"},
            path_into(perplexity.either_base));
        long_names_["--save-all-logits"] = "--kl-divergence-base";
        app_.add_flag("--kl-divergence", perplexity.compares, "Compare with the file of --kl-divergence-base");
        app_.add_flag("--json", perplexity.json, "Print JSON");
    }

    void add_selftest_flags() {
        selftest::Selection& selection = options_.selftest.selection;
        const std::vector<std::string> ops = selftest::op_names();
        std::vector<std::string> formats;
        for (const Format* format : all_formats()) formats.emplace_back(format->name);
        add_device_flags();
        add({"-o", "--op", "", "OP,...", fmt::format("Only these ops: {}", fmt::join(ops, ", "))},
            names_into(selection.ops, ops));
        add({"", "--format", "", "FORMAT,...", "Only the cases with weights of these formats"},
            names_into(selection.formats, formats));
        add({"", "--case", "", "TEXT", "Only the cases whose shape, as printed, holds this text; may be repeated"},
            [&selection](const std::string& text) { selection.texts.push_back(text); });
        app_.add_flag("--json", options_.selftest.json, "Print JSON");
    }

    /// `read` gets each value in turn. It does the checking, because CLI11 drops a variable that fails one of its own
    /// checks without a word.
    CLI::Option* add(const Flag& flag, Reader read) {
        const bool is_multi_letter = flag.short_name.size() > 2;
        if (is_multi_letter) long_names_[flag.short_name] = flag.long_name;
        variables_.push_back(flag.variable);
        const std::string label = flag.variable.empty() ? flag.long_name : flag.long_name + " (" + flag.variable + ")";
        const auto callback = [label, read = std::move(read)](const CLI::results_t& values) {
            try {
                for (const std::string& value : values) read(value);
            } catch (const Error& error) {
                throw UsageError(label + " " + error.what());
            }
            return true;
        };
        const bool has_letter = flag.short_name.size() == 2;
        return app_
            .add_option(has_letter ? flag.short_name + "," + flag.long_name : flag.long_name, callback,
                        is_multi_letter ? flag.help + " (" + flag.short_name + ")" : flag.help)
            ->type_name(flag.value)
            ->envname(flag.variable)
            ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    }

    /// A flag that means "on" without a value.
    void add_switch(const Flag& flag, Reader read) { add(flag, std::move(read))->expected(0, 1)->default_str("on"); }

    void list_commands() {
        std::string text = "Commands, each with its own --help:";
        for (const CommandName& command : kCommands) text += fmt::format("\n{}: {}", command.name, command.summary);
        app_.footer(text);
    }

    /// CLI11 would read -np as -n with the value "p", and -cmoe, which we lack, as -c.
    void lengthen_short_names(std::vector<std::string>& arguments) {
        const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
        bool is_value = false;
        for (std::string& argument : arguments) {
            if (std::exchange(is_value, false) || !argument.starts_with('-')) continue;
            // llama-server reads --n_gpu_layers as --n-gpu-layers.
            if (argument.starts_with("--")) std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
            if (const auto found = long_names_.find(argument); found != long_names_.end()) {
                argument = found->second;
            } else if (argument.size() > 2 && is_letter(argument[1]) && is_letter(argument[2])) {
                throw UsageError(fmt::format("there is no flag {}", printable(argument)));
            }
            const CLI::Option* option = app_.get_option_no_throw(argument);
            if (option == nullptr && argument.starts_with("--")) {
                // Named here, because CLI11's message would repeat the value too, which may be a key.
                const std::string name = argument.substr(0, argument.find('='));
                if (app_.get_option_no_throw(name) == nullptr) throw UsageError("there is no flag " + printable(name));
            }
            is_value = option != nullptr && option->get_items_expected_min() > 0;
        }
    }

    void let_a_model_flag_beat_both_variables(const std::vector<std::string>& arguments) {
        const auto given = [&](std::string_view name) {
            return std::ranges::any_of(arguments, [&](auto& text) { return text.substr(0, text.find('=')) == name; });
        };
        const auto forget_variable = [this](const char* name) {
            if (CLI::Option* option = app_.get_option_no_throw(name)) option->envname("");
        };
        if (given("--hf-repo")) forget_variable("--model");
        if (given("-m") || given("--model")) {
            forget_variable("--hf-repo");
            forget_variable("--hf-file");
        }
    }

    CLI::App app_;
    Options& options_;
    std::map<std::string, std::string> long_names_;  // of the spellings that CLI11 does not know
    std::vector<std::string> variables_;
};

/// Takes the command's name off the front of `arguments`.
const CommandName& take_command(std::vector<std::string>& arguments) {
    if (arguments.empty() || arguments.front().starts_with('-')) return kCommands[0];
    const auto* found = std::ranges::find(kCommands, arguments.front(), &CommandName::name);
    if (found == std::end(kCommands)) throw UsageError("there is no command " + printable(arguments.front()));
    arguments.erase(arguments.begin());
    return *found;
}

void check_model_source(const ModelSource& model) {
    if (model.path.empty() == model.repository.empty()) throw UsageError("name one model, with -m PATH or -hf REPO");
    if (!model.file.empty() && model.repository.empty()) throw UsageError("--hf-file needs -hf REPO");
}

void settle_bases(PerplexityOptions& options) {
    if (!options.either_base.empty()) {
        std::string& meant = options.compares ? options.base : options.new_base;
        if (!meant.empty()) throw UsageError("--kl-divergence-base names a base that another flag has named");
        meant = std::exchange(options.either_base, {});
    }
    if (options.compares && options.base.empty()) throw UsageError("--kl-divergence needs --kl-divergence-base PATH");
    if (options.text.empty() && options.base.empty()) {
        throw UsageError("name a text with -f PATH, or a base to compare with, with --kl-base PATH");
    }
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments) {
    const CommandName& command = take_command(arguments);
    Options options{.command = command.command};
    Parser parser(command, options);
    if (!parser.parse(std::move(arguments))) return std::nullopt;
    if (takes_model(options.command)) check_model_source(options.model);
    if (options.command == Command::kPerplexity) settle_bases(options.perplexity);
    if (options.command == Command::kServe) parser.warn_of_unread_variables();
    if (options.backend.alias.empty()) options.backend.alias = options.model.repository;
    return options;
}

}  // namespace vkserve::cli
