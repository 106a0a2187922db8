#include "engine/runtime/gpu_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"

namespace vkserve::runtime {
namespace {

using Reports = std::vector<const gpu::DeviceReport*>;

/// Sentences, to follow another that lacks its full stop.
std::string obstacles_in(const gpu::Survey& survey) {
    std::string text;
    for (const gpu::Obstacle& obstacle : survey.obstacles) text += ". Cause: " + to_string(obstacle);
    if (!survey.loader_complaints.empty()) text += ". The loader reports: " + survey.loader_complaints;
    return text;
}

const gpu::DeviceReport& named_gpu(const gpu::Survey& survey, std::string_view name) {
    if (name == "none" || name == "reference") fail("--device {} cannot be in a list of devices", name);
    std::string choices;
    for (const gpu::DeviceReport& device : survey.devices) {
        if (ascii_lowercase(device.name) != ascii_lowercase(name)) {
            choices += device.name + ", ";
            continue;
        }
        if (!device.refusal.empty()) fail("{} ({}) cannot be used: {}", name, device.description, device.refusal);
        return device;
    }
    fail("there is no device \"{}\"; --device takes one of: {}none, reference{}{}", printable(name), choices,
         survey.devices.empty() ? fmt::format(" ({})", survey.problem) : "", obstacles_in(survey));
}

Reports named_gpus(const gpu::Survey& survey, const std::string& names) {
    Reports found;
    for (const std::string_view name : split_trimmed(names, ',')) found.push_back(&named_gpu(survey, name));
    if (found.empty()) fail("--device \"{}\" names no device", printable(names));
    return found;
}

/// A software driver, or a card's second one, counts only where the user has listed it.
Reports default_gpus(const gpu::Survey& survey) {
    const auto rank = [](const gpu::DeviceReport* device) { return std::pair(device->discrete, !device->software); };
    Reports best;
    for (const gpu::DeviceReport& device : survey.devices) {
        if (!device.refusal.empty() || (!survey.listed_by_user && (device.software || device.is_duplicate()))) continue;
        if (!best.empty() && rank(&device) > rank(best.front())) best.clear();
        if (best.empty() || rank(&device) == rank(best.front())) best.push_back(&device);
    }
    return best;
}

void warn_of_defaults(const gpu::Survey& survey, GpuChoice& choice) {
    for (const gpu::DeviceReport& device : survey.devices) {
        if (survey.listed_by_user || device.software || !device.is_duplicate()) continue;
        choice.warnings.push_back(fmt::format("{}, {}, is left out: it is the same card as {}", device.name,
                                              device.description, device.card));
    }
    for (const ChosenGpu& chosen : choice.gpus) {
        if (!chosen.device.software) continue;
        choice.warnings.push_back(
            fmt::format("{} is a software driver, and slower than --device none; GGML_VK_VISIBLE_DEVICES selects it",
                        chosen.device.name));
    }
}

bool is_software(const ChosenGpu& chosen) { return chosen.device.software; }

/// A software driver takes the name of a card that is missing. And whereas an integrated GPU would be left out beside
/// a discrete one anyway, a discrete one should not be left out beside an integrated one.
void warn_of_hidden_gpus(const gpu::Survey& survey, bool by_default, GpuChoice& choice) {
    const bool has_software = std::ranges::any_of(choice.gpus, is_software);
    const bool has_settled_for_less = by_default && !survey.listed_by_user && !choice.gpus.front().device.discrete;
    if (!has_software && !has_settled_for_less) return;
    for (const gpu::Obstacle& obstacle : survey.obstacles) {
        if (obstacle.hides_gpu) choice.warnings.push_back("a GPU is left out, as " + to_string(obstacle));
    }
}

void require_hardware(const gpu::Survey& survey, const GpuChoice& choice) {
    const auto software = std::ranges::find_if(choice.gpus, is_software);
    if (software == choice.gpus.end()) return;
    fail("--require-gpu is set, but {} is a software driver{}", software->device.name, obstacles_in(survey));
}

std::string count_and_names(const std::vector<ChosenGpu>& gpus) {
    std::vector<std::string> names;
    names.reserve(gpus.size());
    for (const ChosenGpu& chosen : gpus) names.push_back(chosen.device.name);
    return fmt::format("{} {} ({})", gpus.size(), gpus.size() == 1 ? "GPU" : "GPUs", fmt::join(names, ", "));
}

void assign_profiles(const std::string& list, std::vector<ChosenGpu>& gpus) {
    const std::vector<std::string_view> profiles = split_trimmed(list, ',');
    if (profiles.size() > 1 && profiles.size() != gpus.size()) {
        fail("--device-profile has {} profiles for {}", profiles.size(), count_and_names(gpus));
    }
    for (size_t i = 0; i < gpus.size() && !profiles.empty(); ++i) {
        const std::string_view profile = profiles[i % profiles.size()];
        if (profile != kNativeProfile) gpus[i].profile = profile;
    }
}

void assign_proportions(const LoadOptions& options, GpuChoice& choice) {
    const std::vector<float>& given = options.tensor_split;
    if (options.split_mode == SplitMode::kNone) {
        if (!given.empty()) choice.warnings.emplace_back("--tensor-split has no effect with --split-mode none");
        return;
    }
    if (given.size() > choice.gpus.size()) {
        choice.warnings.push_back(fmt::format("--tensor-split has {} entries for {}; the rest have no effect",
                                              given.size(), count_and_names(choice.gpus)));
    }
    for (size_t i = 0; i < std::min(given.size(), choice.gpus.size()); ++i) choice.gpus[i].proportion = given[i];
}

void assign_main(const LoadOptions& options, GpuChoice& choice) {
    if (options.split_mode == SplitMode::kLayer) {
        if (options.main_gpu) choice.warnings.emplace_back("--main-gpu has no effect with --split-mode layer");
        return;
    }
    const int32_t index = options.main_gpu.value_or(0);
    if (index < 0 || std::cmp_greater_equal(index, choice.gpus.size())) {
        fail("--main-gpu is {}, but counts from 0 among {}", index, count_and_names(choice.gpus));
    }
    choice.gpus[index].is_main = true;
    if (options.split_mode == SplitMode::kNone) choice.gpus = {ChosenGpu(choice.gpus[index])};
}

}  // namespace

bool wants_gpus(const LoadOptions& options) {
    const bool has_no_main = options.split_mode == SplitMode::kNone && options.main_gpu.value_or(0) < 0;
    return options.gpu_layers != 0 && options.device != "none" && options.device != "reference" && !has_no_main;
}

GpuChoice choose_gpus(const gpu::Survey& survey, const LoadOptions& options) {
    GpuChoice choice;
    if (wants_gpus(options)) {
        const bool by_default = options.device.empty();
        for (const auto* device : by_default ? default_gpus(survey) : named_gpus(survey, options.device)) {
            choice.gpus.push_back({*device});
        }
        if (by_default) warn_of_defaults(survey, choice);
        if (choice.gpus.empty()) {
            choice.why_none = "there is no usable GPU: " + explain_no_gpu(survey);
            if (options.requires_gpu) fail("--require-gpu is set, but {}", choice.why_none);
            choice.warnings.push_back("running on the CPU, as " + choice.why_none);
        } else {
            if (options.requires_gpu) require_hardware(survey, choice);
            warn_of_hidden_gpus(survey, by_default, choice);
        }
    } else if (options.requires_gpu) {
        fail("--require-gpu is set, but --device, -ngl or --main-gpu asks for the CPU alone");
    }
    if (choice.gpus.empty()) {
        if (!options.tensor_split.empty()) choice.warnings.emplace_back("--tensor-split has no effect without a GPU");
        if (options.main_gpu.value_or(-1) >= 0) choice.warnings.emplace_back("--main-gpu has no effect without a GPU");
        return choice;
    }
    assign_profiles(options.device_profile, choice.gpus);
    assign_proportions(options, choice);
    assign_main(options, choice);
    return choice;
}

const gpu::DeviceReport* choose_gpu(const gpu::Survey& survey, const std::string& name) {
    if (!name.empty()) return &named_gpu(survey, name);
    const Reports all = default_gpus(survey);
    return all.empty() ? nullptr : all.front();
}

std::string explain_no_gpu(const gpu::Survey& survey) {
    if (survey.devices.empty()) return survey.problem + obstacles_in(survey);
    std::vector<std::string> reasons;
    reasons.reserve(survey.devices.size());
    for (const gpu::DeviceReport& device : survey.devices) {
        reasons.push_back(device.refusal.empty()
                              ? fmt::format("{0} is a software driver, used only with --device {0}", device.name)
                              : fmt::format("{}: {}", device.name, device.refusal));
    }
    return fmt::to_string(fmt::join(reasons, "; ")) + obstacles_in(survey);
}

}  // namespace vkserve::runtime
