#include "engine/gpu/devices.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/gpu/budget.h"
#include "engine/gpu/climb.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/listing.h"
#include "engine/gpu/opening.h"
#include "engine/gpu/profiles.h"
#include "engine/gpu/settings.h"
#include "engine/gpu/verdicts.h"
#include "shaders/modules.h"
#include "vk/error.h"

namespace vkserve::gpu {
namespace {

constexpr const char* kMatrixRung = "cooperative matrices";
constexpr const char* kSubgroupRung = "subgroups and integer dot products";
constexpr const char* kDeltaRung = "fast delta net";
constexpr const char* kBaselineRung = "baseline";

std::optional<std::string_view> visible_devices() {
    const char* list = std::getenv(kVisibleDevices);
    return list != nullptr ? std::optional<std::string_view>(list) : std::nullopt;
}

std::vector<Listed> listed_devices() { return list_devices(shared_instance()->snapshots(), visible_devices()); }

std::string why_no_fast_delta(const vk::Snapshot& device) {
    if (std::string reason = why_unusable(device); !reason.empty()) return reason;
    return nominated(Step::kFastDelta, device, {}) ? "" : "needs more shared memory (32 KiB is enough)";
}

DeviceReport report_on(const Listed& listed, const std::string& profile) {
    const vk::Snapshot device = apply_profile(listed.snapshot, profile);
    return {.name = listed.name,
            .description = fmt::format("{} ({}, Vulkan 1.{})", device.product, device.driver, device.api_minor),
            .software = device.kind == vk::DeviceKind::kSoftware,
            .discrete = device.kind == vk::DeviceKind::kDiscrete,
            .carved_out = is_carved_out(device),
            .card = listed.card,
            .pci_address = device.pci_address,
            .memory_bytes = weight_heap(device).bytes,
            .free_bytes = budget_of(device),
            .largest_region = largest_region_on(device),
            .cores = device.cores,
            .cores_guessed = device.cores_guessed,
            .refusal = why_unusable(device),
            .rungs = {{kMatrixRung, why_no_matrices(device)},
                      {kSubgroupRung, why_no_subgroups(device)},
                      {kDeltaRung, why_no_fast_delta(device)},
                      {kBaselineRung, why_unusable(device)}}};
}

/// The first few, which name the cause; the later ones only follow from them.
std::string first_loader_complaints() {
    constexpr size_t kMostComplaints = 2;
    std::vector<std::string> complaints = vk::loader_complaints();
    std::erase_if(complaints, [](const std::string& text) { return text.ends_with("Found no drivers!"); });
    complaints.resize(std::min(complaints.size(), kMostComplaints));
    return printable(fmt::to_string(fmt::join(complaints, "; ")), 600);
}

void warn_of(const std::string& name, std::span<const Rejection> rejections) {
    for (const auto& [rung, reason] : rejections) {
        if (rung != rungs::kBaseline) spdlog::warn("{} will use slower kernels in place of {}: {}", name, rung, reason);
    }
}

void require_baseline(const std::string& name, const Ladder& ladder) {
    if (ladder.has_baseline()) return;
    throw UnfitDevice(name, fmt::format("{} fails on the simplest kernels: {}", name, ladder.rejected.back().reason));
}

}  // namespace

std::shared_ptr<const vk::Instance> shared_instance(std::optional<vk::Validation> validation) {
    static const auto instance = std::make_shared<const vk::Instance>(
        validation.value_or(validation_wanted() ? vk::Validation::kStrict : vk::Validation::kOff));
    return instance;
}

vk::Snapshot usable_device(const std::string& name, const std::string& profile) {
    for (const Listed& found : listed_devices()) {
        if (found.name != name) continue;
        vk::Snapshot device = apply_profile(found.snapshot, profile);
        if (const std::string reason = why_unusable(device); !reason.empty()) fail("cannot use {}: {}", name, reason);
        return device;
    }
    fail("there is no device {:?}; `vkserve devices` lists them", name);
}

Survey survey_devices(const std::string& profile) {
    Survey survey{.listed_by_user = visible_devices().has_value()};
    std::set<uint32_t> vendors;
    try {
        for (const vk::Snapshot& device : shared_instance()->snapshots()) {
            if (device.kind != vk::DeviceKind::kSoftware) vendors.insert(device.vendor);
        }
        for (const Listed& device : listed_devices()) survey.devices.push_back(report_on(device, profile));
        if (survey.devices.empty()) {
            survey.problem = shared_instance()->snapshots().empty() ? "the Vulkan drivers found no device"
                                                                    : fmt::format("{} is empty", kVisibleDevices);
        }
    } catch (const vk::NoLoader& error) {
        return {.problem = "Vulkan cannot be started", .obstacles = {missing_loader(error.what())}};
    } catch (const vk::Error& error) {
        survey.problem = error.what();
    }
    survey.obstacles = diagnose(inspect_setup(), vendors);
    if (!survey.obstacles.empty()) survey.loader_complaints = first_loader_complaints();
    return survey;
}

std::vector<std::string> built_rungs() {
    constexpr std::pair<const char*, std::string_view> kProducts[] = {
        {kMatrixRung, "matmul/matrix."}, {kSubgroupRung, "matmul/one_row."}, {kBaselineRung, "matmul/baseline."}};
    std::vector<std::string> built;
    for (const auto& [rung, product] : kProducts) {
        const auto is_of_rung = [&](const shaders::Module& module) { return module.name.starts_with(product); };
        if (std::ranges::any_of(shaders::modules(), is_of_rung)) built.emplace_back(rung);
    }
    return built;
}

std::unique_ptr<Executor> open_untried(const std::string& name, const std::string& profile) {
    return std::make_unique<Executor>(name, shared_instance(), usable_device(name, profile));
}

Ladder tried_ladder(const std::string& name, const std::string& profile, Climb climb, bool deterministic) {
    submission_aim_seconds();  // a bad setting fails here, and is not taken for a fault of the device
    Ladder ladder =
        Verdicts(*shared_instance(), usable_device(name, profile), name, profile, deterministic).climb(climb);
    warn_of(name, ladder.rejected);
    return ladder;
}

std::unique_ptr<Executor> open_with(const std::string& name, const std::string& profile, Ladder ladder) {
    std::unique_ptr<Executor> executor = open_untried(name, profile);
    executor->set_ladder(std::move(ladder));
    return executor;
}

std::unique_ptr<Executor> open_executor(const std::string& name, const std::string& profile, bool deterministic) {
    return open_with(name, profile, tried_ladder(name, profile, Climb::kOnce, deterministic));
}

std::unique_ptr<ops::Executor> open_device(const std::string& name, const std::string& profile, bool deterministic) {
    Ladder ladder = tried_ladder(name, profile, Climb::kOnce, deterministic);
    require_baseline(name, ladder);
    return open_with(name, profile, std::move(ladder));
}

void prove_kernels(ops::Executor& opened, const std::string& profile, const std::vector<ops::Op>& largest) {
    auto& executor = dynamic_cast<Executor&>(opened);
    const size_t known = executor.ladder().rejected.size();
    Verdicts(*shared_instance(), executor.snapshot(), executor.name(), profile, executor.ladder().deterministic)
        .prove(executor, largest);
    warn_of(executor.name(), std::span(executor.ladder().rejected).subspan(known));
    require_baseline(executor.name(), executor.ladder());
}

}  // namespace vkserve::gpu
