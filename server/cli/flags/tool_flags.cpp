// The flags that belong to one command other than `serve`.

#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {

Flags run_flags(Options& options) {
    return {{.names = "-p --prompt",
             .value = "TEXT",
             .help = "Answer this message and exit",
             .read = [&options](const std::string& text) { options.prompt = text; },
             .is_secret = true},
            {"--image", "", "PATH", "A JPEG or PNG file to show before the first message; may be repeated",
             [&options](const std::string& text) { path_into(options.image_paths.emplace_back())(text); }}};
}

Flags bench_flags(Options& options) {
    BenchOptions& bench = options.bench;
    return {
        {"-p --n-prompt", "", "N,...", "Prompt lengths to time; 0: none", list_into(bench.prefill, 0)},
        {"-n --n-gen", "", "N,...", "Numbers of decoded tokens to time; 0: none", list_into(bench.decode, 0)},
        {"-d --n-depth", "", "N,...", "Tokens already in the cache", list_into(bench.depths, 0)},
        {"--sequences", "", "N,...", "Sequences that run at once", list_into(bench.sequences, 1)},
        {"-r --repetitions", "", "N", "Timed runs of each case",
         [&bench](const std::string& text) { bench.repetitions = to_number<uint32_t>(text, 1, kMostCount); }},
        {"--json", "", "", "Print JSON", switch_into(bench.json)},
        {"--profile", "", "", "Also give the time for each kernel", switch_into(bench.profile)},
    };
}

Flags perplexity_flags(Options& options) {
    PerplexityOptions& perplexity = options.perplexity;
    return {
        {"-f --file", "", "PATH", "The text, in UTF-8; a base can stand in for it", path_into(perplexity.text)},
        {"-c --ctx-size", "LLAMA_ARG_CTX_SIZE", "N", "Tokens in a window; default: the base's, else 512",
         [&perplexity](const std::string& text) { perplexity.window = to_number<uint32_t>(text, 0, kMostCount); }},
        {"--chunks", "", "N", "Most windows; -1: all", count_into(perplexity.most_windows)},
        {"-np --parallel", "", "N", "Windows that share each step", count_into(perplexity.parallel)},
        {"--kl-base", "", "PATH", "Compare with this base", path_into(perplexity.base)},
        {"--save-base", "", "PATH", "Write a base to this new file", path_into(perplexity.new_base)},
        {"--save-all-logits --kl-divergence-base", "", "PATH",
         "With --kl-divergence, --kl-base; without it, --save-base", path_into(perplexity.either_base)},
        {"--kl-divergence", "", "", "Compare with the file of --kl-divergence-base", switch_into(perplexity.compares)},
        {"--json", "", "", "Print JSON", switch_into(perplexity.json)},
    };
}

Flags selftest_flags(Options& options) {
    selftest::Selection& selection = options.selftest.selection;
    const std::vector<std::string> ops = selftest::op_names();
    std::vector<std::string> formats;
    for (const Format* format : all_formats()) formats.emplace_back(format->name);
    return {
        {"-o --op", "", "OP,...", fmt::format("Only these ops: {}", fmt::join(ops, ", ")),
         names_into(selection.ops, ops)},
        {"--format", "", "FORMAT,...", "Only the cases with weights of these formats",
         names_into(selection.formats, formats)},
        {"--case", "", "TEXT", "Only the cases whose shape, as printed, holds this text; may be repeated",
         [&selection](const std::string& text) { selection.texts.push_back(text); }},
        {"--json", "", "", "Print JSON", switch_into(options.selftest.json)},
    };
}

}  // namespace vkserve::cli
