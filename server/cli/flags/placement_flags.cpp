// The flags that say where a model runs.

#include <algorithm>
#include <cmath>
#include <regex>

#include "engine/base/strings.h"
#include "engine/gpu/devices.h"
#include "engine/runtime/fitting.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {
namespace {

int32_t to_gpu_layers(const std::string& text) {
    if (text == "auto") return runtime::kAutoLayers;
    if (text == "all") return runtime::kAllLayers;
    if (const auto count = try_number<int32_t>(text)) return *count;
    fail("takes an integer, all or auto, not '{}'", printable(text));
}

/// Such as "3,1" or "0.6/0.4".
std::vector<float> to_proportions(std::string text) {
    std::ranges::replace(text, '/', ',');
    std::vector<float> proportions;
    for (const std::string_view word : split_trimmed(text, ',')) {
        const std::optional<float> number = try_number<float>(word);
        if (!number || !std::isfinite(*number) || *number < 0) {
            fail("takes numbers that are not negative, such as 3,1, and not '{}'", printable(word));
        }
        proportions.push_back(*number);
    }
    return proportions;
}

void read_split_mode(const std::string& text, Options& options) {
    constexpr std::array kModes{runtime::SplitMode::kNone, runtime::SplitMode::kLayer, runtime::SplitMode::kRow,
                                runtime::SplitMode::kRow};
    options.backend.load.split_mode = kModes.at(to_choice(text, {"none", "layer", "row", "tensor"}));
    if (text == "tensor") options.warnings.emplace_back("--split-mode tensor runs as row");
}

using LayerSet = decltype(runtime::LoadOptions::host_experts);

/// Those in which the pattern finds a tensor of experts, by its name in GGUF.
LayerSet layers_with_experts_like(const std::string& pattern) {
    constexpr size_t kLongestPattern = 1024;
    LayerSet layers;
    if (pattern.size() > kLongestPattern) return layers;
    try {
        const std::regex expression(pattern);
        for (size_t layer = 0; layer < layers.size(); ++layer) {
            for (const char* kind : {"gate", "up", "down", "gate_up"}) {
                if (std::regex_search(fmt::format("blk.{}.ffn_{}_exps.weight", layer, kind), expression))
                    layers.set(layer);
            }
        }
    } catch (const std::regex_error&) {
        return {};
    }
    return layers;
}

/// Placement changes no answer, so a rule that we cannot follow is only a warning.
void read_tensor_rules(const std::string& text, Options& options) {
    for (const std::string_view rule : split_trimmed(text, ',')) {
        const size_t equals = rule.rfind('=');
        const bool is_for_cpu = equals != std::string_view::npos && rule.substr(equals + 1) == "CPU";
        const LayerSet layers = is_for_cpu ? layers_with_experts_like(std::string(rule.substr(0, equals))) : LayerSet();
        options.backend.load.host_experts |= layers;
        if (layers.any()) continue;
        options.warnings.push_back(fmt::format(
            "--override-tensor has no effect for '{}': it takes PATTERN=CPU, where the pattern finds experts",
            printable(rule)));
    }
}

}  // namespace

Flags profile_flags(Options& options) {
    std::vector<std::string> names = gpu::profile_names();
    std::string help = fmt::format("Treat the device as a weaker one: {}", fmt::join(names, ", "));
    const bool takes_list = options.command != Command::kDevices && options.command != Command::kSelftest;
    if (takes_list) {
        names.emplace_back(runtime::kNativeProfile);
        help += "; or one for each GPU, where native leaves it as it is";
    }
    const auto read = [&options, names, takes_list](const std::string& text) {
        const std::vector<std::string_view> given = split_trimmed(text, ',');
        if (!takes_list || given.empty()) to_choice(text, names);
        for (const std::string_view name : given) to_choice(std::string(name), names);
        options.backend.load.device_profile = text;
    };
    return {{.names = "--device-profile", .value = "NAME", .help = help, .read = read, .is_one_list = true}};
}

Flags device_flags(Options& options) {
    runtime::LoadOptions& load = options.backend.load;
    return {
        {.names = "-dev --device",
         .variable = "LLAMA_ARG_DEVICE",
         .value = "NAME,...",
         .help = "Names from `vkserve devices`, or none for the CPU",
         .read = text_into(load.device),
         .is_one_list = true},
        {"--require-gpu", "VKSERVE_REQUIRE_GPU", "", "Fail if no GPU can be used, in place of running on the CPU",
         switch_into(load.requires_gpu)},
        {"--list-devices", "", "", "Print the devices and exit", switch_into(options.lists_devices)},
        {"-t --threads", "LLAMA_ARG_THREADS", "N", "Threads that compute on the CPU", count_into(load.threads)},
        {"--deterministic", "VKSERVE_DETERMINISTIC", "", "Results do not depend on the batch or the prefix cache",
         switch_into(load.deterministic)},
    };
}

Flags placement_flags(Options& options) {
    runtime::LoadOptions& load = options.backend.load;
    return {
        {"-ngl --gpu-layers --n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS", "N|all|auto",
         "Layers on the GPUs, the output layer included; default: auto, as many as fit",
         [&load](const std::string& text) { load.gpu_layers = to_gpu_layers(text); }},
        {"-sm --split-mode", "LLAMA_ARG_SPLIT_MODE", "none|layer|row", "How GPUs share a model; default: layer",
         [&options](const std::string& text) { read_split_mode(text, options); }},
        {.names = "-ts --tensor-split",
         .variable = "LLAMA_ARG_TENSOR_SPLIT",
         .value = "N,N,...",
         .help = "Each GPU's proportion; default: by free memory",
         .read = [&load](const std::string& text) { load.tensor_split = to_proportions(text); },
         .is_one_list = true},
        {"-mg --main-gpu", "LLAMA_ARG_MAIN_GPU", "I", "The only GPU of -sm none, or the one with the cache of -sm row",
         [&load](const std::string& text) { load.main_gpu = to_number<int32_t>(text, -1, kMostCount); }},
        {"-cmoe --cpu-moe", "LLAMA_ARG_CPU_MOE", "", "Keep all experts in main memory, and run them on the CPU",
         [&load](const std::string& text) {
             if (to_switch(text)) load.host_experts.set();
         }},
        {"-ncmoe --n-cpu-moe", "LLAMA_ARG_N_CPU_MOE", "N", "The same for the first N layers",
         [&load](const std::string& text) {
             load.host_experts |= ~(~LayerSet() << to_number<int32_t>(text, 0, kMostCount));
         }},
        {"-ot --override-tensor", "LLAMA_ARG_OVERRIDE_TENSOR", "PATTERN=CPU,...",
         "The same for the layers whose experts have such a name",
         [&options](const std::string& text) { read_tensor_rules(text, options); }},
        {.names = "--op-offload",
         .help = "Let a GPU multiply long prompts for the CPU's layers; on by default",
         .read = switch_into(load.streams_weights),
         .negations = "--no-op-offload"},
        {"--op-offload-min-batch", "GGML_OP_OFFLOAD_MIN_BATCH", "N",
         fmt::format("In steps of so many tokens; default: {}, and only on a discrete GPU",
                     runtime::kLeastStreamedRows),
         count_into(load.least_streamed_rows)},
    };
}

Flags dry_run_flags(Options& options) {
    return {
        {"--dry-run", "", "", "Print where the layers and the memory would go, and exit",
         switch_into(options.is_dry_run)},
    };
}

}  // namespace vkserve::cli
