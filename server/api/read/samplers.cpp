#include "server/api/read/samplers.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace vkserve::api {
namespace {

enum Stage : uint8_t { kPenalties, kTopK, kTopP, kMinP, kTemperature, kInfill, kLacking };

struct Sampler {
    std::string_view name;
    char letter;  // 0: it has none
    Stage stage;
};

// A sampler that we lack does nothing, as refuse_unsupported() lets only its neutral settings pass.
constexpr Sampler kSamplers[] = {
    {"penalties", 'e', kPenalties},
    {"top_k", 'k', kTopK},
    {"top_p", 'p', kTopP},
    {"min_p", 'm', kMinP},
    {"temperature", 't', kTemperature},
    {"infill", 'i', kInfill},
    {"dry", 'd', kLacking},
    {"top_n_sigma", 's', kLacking},
    {"typ_p", 'y', kLacking},
    {"typical_p", 0, kLacking},
    {"tfs_z", 'f', kLacking},
    {"xtc", 'x', kLacking},
    {"adaptive_p", 'a', kLacking},
};

constexpr const char* kKnown = "penalties, top_k, top_p, min_p, temperature, infill";

/// From a list of names, or a string with a letter for each.
std::vector<Stage> read_stages(const Field& field) {
    std::vector<Stage> stages;
    const auto add = [&](const Sampler* sampler) {
        if (sampler == std::end(kSamplers))
            field.refuse_feature(fmt::format("an unknown sampler (not one of {})", kKnown));
        stages.push_back(sampler->stage);
    };
    if (field.json().is_string()) {
        for (const char letter : field.string()) {
            add(letter == 0 ? std::end(kSamplers) : std::ranges::find(kSamplers, letter, &Sampler::letter));
        }
    } else if (!field.json().is_array()) {
        field.reject("must be an array of names or a string of letters");
    } else {
        field.each_item([&](const Field& name) { add(std::ranges::find(kSamplers, name.string(), &Sampler::name)); });
    }
    return stages;
}

}  // namespace

void read_samplers(const Field& field, Settings& settings) {
    std::vector<Stage> stages = read_stages(field);
    const auto lists = [&stages](Stage stage) { return std::ranges::find(stages, stage) != stages.end(); };
    Sampling& sampling = settings.sampling;
    if (!lists(kPenalties)) sampling.penalty_window = 0;
    if (!lists(kTopK)) sampling.top_k = 0;
    if (!lists(kTopP)) sampling.top_p = 1;
    if (!lists(kMinP)) sampling.min_p = 0;
    if (!lists(kTemperature)) sampling.temperature = 1;
    settings.samples_for_infill = lists(kInfill);

    const std::array<bool, kLacking + 1> has_effect{sampling.has_penalties(),
                                                    sampling.top_k > 0,
                                                    sampling.top_p < 1,
                                                    sampling.min_p > 0,
                                                    sampling.temperature != 1,
                                                    true,
                                                    false};
    std::erase_if(stages, [&](Stage stage) { return !has_effect[stage]; });
    if (std::ranges::adjacent_find(stages, std::greater_equal()) != stages.end()) {
        field.refuse_feature(fmt::format("an order of samplers other than {}", kKnown));
    }
}

}  // namespace vkserve::api
