#include "engine/runtime/load.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <thread>

#include "engine/base/utf8.h"
#include "engine/cpu/executor.h"
#include "engine/gpu/devices.h"
#include "engine/gpu/executor.h"
#include "engine/ops/reference.h"
#include "engine/runtime/fitting.h"
#include "engine/runtime/footprint.h"
#include "engine/runtime/host_experts.h"
#include "engine/runtime/image_stage.h"
#include "engine/runtime/row_split.h"
#include "engine/runtime/staged_runner.h"
#include "engine/runtime/streaming.h"
#include "engine/runtime/warm_up.h"
#include "engine/thermal/governor.h"

namespace vkserve::runtime {
namespace {

Machine survey_machine(const LoadOptions& options) {
    GpuChoice choice = choose_gpus(wants_gpus(options) ? gpu::survey_devices("") : gpu::Survey{}, options);
    for (const std::string& warning : choice.warnings) spdlog::warn("{}", warning);
    std::set<std::string> logged;
    for (ChosenGpu& gpu : choice.gpus) {
        if (!gpu.profile.empty()) gpu.device = *choose_gpu(gpu::survey_devices(gpu.profile), gpu.device.name);
        if (logged.insert(gpu.device.name).second) spdlog::info("{}: {}", gpu.device.name, gpu.device.description);
    }
    return {ops::make_reference_executor()->free_bytes(), std::move(choice.gpus), choice.why_none};
}

/// Empty if a GPU has a layer, or none was wanted.
std::string why_gpu_is_missing(const Machine& machine, const Plan& plan) {
    if (machine.gpus.empty()) return machine.why_no_gpu;
    return plan.gpu_layers() > 0 ? "" : "no layer fits into the free GPU memory. Remedy: free some, or lower -c";
}

void warn_of_unmet_wishes(const models::Hyperparameters& hyper, const LoadOptions& options, const Plan& plan) {
    if (options.host_experts.any() && (hyper.experts.count == 0 || options.split_mode == SplitMode::kRow)) {
        spdlog::warn(
            "--cpu-moe, --n-cpu-moe and -ot have no effect, as {}",
            hyper.experts.count == 0 ? "the model has no experts" : "-sm row keeps the experts on the main GPU");
    }
    if ((options.speculation.looks_up || hyper.predictor) && plan.limits.draft_tokens == 0) {
        spdlog::warn(
            "--spec-type has no effect, as {}",
            hyper.encodes ? "an encoder generates nothing" : "-ub, -np and the drafts' lengths leave no room for any");
    }
    const Site* drafts = plan.find(Role::kDrafts);
    if (const std::string& name = options.draft_device;
        drafts != nullptr && !name.empty() && name != "none" && name != drafts->device) {
        spdlog::warn("--spec-draft-device {} is not one of the devices in use, so {} runs the draft model",
                     printable(name), drafts->device);
    }
    const uint32_t joined = hyper.layer_count() - hyper.first_joined_layer();
    if (plan.gpu_layers() == 1 && options.gpu_layers > 1 && joined > 0) {
        spdlog::warn("the last {} layers share caches, so they stay on the CPU unless -ngl is at least {}", joined,
                     joined + 1);
    }
}

/// A draft model is left out if it does not fit, or would push layers off the GPUs.
Plan fit_with_draft(const models::Model& model, const Machine& machine, const LoadOptions& options) {
    if (!model.draft) return fit_model(model, machine, options);
    models::Model alone = model;
    alone.draft.reset();
    Plan plan = fit_model(alone, machine, options);
    try {
        Plan with_draft = fit_model(model, machine, options);
        if (with_draft.limits.draft_tokens == 0) fail("-ub, -np and --spec-draft-n-max leave no room for drafts");
        if (with_draft.gpu_layers() >= plan.gpu_layers()) return with_draft;
        fail("it would leave GPU memory for only {} of the model's layers", with_draft.gpu_layers());
    } catch (const Error& error) {
        models::warn_of_unused_draft(error.what());
    }
    return plan;
}

Plan plan_on(const Machine& machine, const models::Model& model, const LoadOptions& options) {
    Plan plan = fit_with_draft(model, machine, options);
    if (options.requires_gpu && plan.gpu_layers() == 0) {
        fail("--require-gpu is set, but {}", why_gpu_is_missing(machine, plan));
    }
    warn_of_unmet_wishes(model.hyper, options, plan);
    if (options.gpu_layers == kAutoLayers && !machine.gpus.empty() && !plan.sites.front().gpu) {
        spdlog::warn("GPU memory is too small for the whole model, so the CPU runs a part of it, as with -ngl {}",
                     plan.gpu_layers());
    }
    if (model.projector && options.offloads_projector && !machine.gpus.empty() && !plan.sites.back().gpu) {
        spdlog::warn("GPU memory is too small for the image encoder, so the CPU runs it, as with --no-mmproj-offload");
    }
    return plan;
}

/// Has the executor give up the pages of these files once it has copied them.
void release_into(gpu::Executor& executor, const std::shared_ptr<const TensorSet>& files) {
    executor.set_release([files](std::span<const std::byte> piece) { files->release(piece); });
}

/// Opens the devices of a plan, and brings up a stage for each of its homes.
class Deployer {
public:
    Deployer(const std::shared_ptr<const models::Model>& model, const Machine& machine, const LoadOptions& options)
        : model_(model), machine_(machine), options_(options), deployment_{plan_on(machine, *model, options)} {}

    std::unique_ptr<ModelRunner> deploy(std::map<std::string, std::string> earlier_rejections) && {
        deployment_.rejections = std::move(earlier_rejections);
        deployment_.gpu_missing = why_gpu_is_missing(machine_, plan());
        for (const std::string& line : describe(plan(), model_->hyper.layer_count())) spdlog::info("{}", line);
        spdlog::info("keys are cached as {} and values as {}", name_of(options_.cache_types.keys),
                     name_of(options_.cache_types.values));

        start_governors();

        // Every device is opened before any weights are read, since one may prove unfit.
        std::vector<std::unique_ptr<ops::Executor>> executors;
        for (const Site& site : plan().sites) {
            const bool borrows = site.role == Role::kDrafts && lender_of(site);
            executors.push_back(borrows ? nullptr : (site.gpu ? open_gpu(site) : open_host()));
        }

        std::unique_ptr<ImageStage> encoder;
        if (model_->projector) {
            encoder = bring_up_encoder(plan().sites.back(), std::move(executors.back()));
            executors.pop_back();
        }
        const Site* drafts = plan().find(Role::kDrafts);
        std::shared_ptr<ops::Executor> for_drafts;
        if (drafts != nullptr) {
            for_drafts = std::move(executors.back());
            executors.pop_back();
        }
        std::vector<std::unique_ptr<Stage>> stages;
        for (size_t first = 0; first < executors.size();) {
            Relay::Members members;
            do {
                members.push_back(std::move(executors[first + members.size()]));
            } while (first + members.size() < executors.size() &&
                     plan().sites[first + members.size()].role != Role::kHome);
            const std::span<const Site> sites = std::span(plan().sites).subspan(first, members.size());
            stages.push_back(bring_up(sites, std::move(members)));
            if (drafts != nullptr && lender_of(*drafts) == first) for_drafts = stages.back()->shared_executor();
            first += sites.size();
        }
        std::unique_ptr<Runner> draft = drafts != nullptr ? bring_up_draft(*drafts, for_drafts) : nullptr;
        return make_staged_runner(std::move(stages), deployment_, pipelining(), std::move(encoder), std::move(draft));
    }

private:
    [[nodiscard]] const Plan& plan() const { return deployment_.plan; }

    /// A home that has the device's executor to itself, and can share it with the draft model. A card takes long to
    /// switch between two openings, and two pools of threads would wait for each other's cores.
    [[nodiscard]] std::optional<size_t> lender_of(const Site& drafts) const {
        const std::vector<Site>& sites = plan().sites;
        for (size_t i = 0; sites[i].role != Role::kDrafts; ++i) {
            const bool is_alone = sites[i + 1].role == Role::kHome || sites[i + 1].role == Role::kDrafts;
            if (sites[i].role == Role::kHome && is_alone && sites[i].device == drafts.device) return i;
        }
        return std::nullopt;
    }

    [[nodiscard]] std::unique_ptr<ops::Executor> open_host() const {
        if (options_.device != "reference") return cpu::make_executor(options_.threads, options_.deterministic);
        const uint32_t cores = std::max(1U, std::thread::hardware_concurrency());
        return ops::make_reference_executor(options_.threads > 0 ? options_.threads : cores);
    }

    void start_governors() {
        if (!options_.thermal_limits.any()) return;
        for (const Site& site : plan().sites) {
            if (!site.gpu || governor_of(site)) continue;
            const gpu::DeviceReport& device = report_of(site);
            const thermal::Card card{device.card, device.pci_address, !device.discrete};
            auto governor = std::make_shared<thermal::Governor>(card, options_.thermal_limits, thermal::sysfs_root());
            governor->start();
            deployment_.governors.push_back(std::move(governor));
        }
        if (deployment_.governors.empty()) {
            spdlog::warn("--gpu-duty, --max-temp and --max-power have no effect, as no GPU is used");
        }
    }

    /// Null if the site's card has none.
    [[nodiscard]] std::shared_ptr<thermal::Governor> governor_of(const Site& site) const {
        for (const auto& governor : deployment_.governors) {
            if (governor->state().device == report_of(site).card) return governor;
        }
        return nullptr;
    }

    [[nodiscard]] std::unique_ptr<ops::Executor> open_gpu(const Site& site) const {
        std::unique_ptr<ops::Executor> opened = gpu::open_device(site.device, site.profile, options_.deterministic);
        auto& executor = dynamic_cast<gpu::Executor&>(*opened);
        release_into(executor, site.role == Role::kImages ? model_->projector->files : model_->files);
        if (auto governor = governor_of(site)) executor.govern(std::move(governor));
        return opened;
    }

    [[nodiscard]] const gpu::DeviceReport& report_of(const Site& site) const {
        return std::ranges::find(machine_.gpus, site.device, [](const auto& gpu) { return gpu.device.name; })->device;
    }

    [[nodiscard]] std::unique_ptr<ops::Executor> join(std::span<const Site> sites, Relay::Members members) const {
        if (sites.size() == 1) return std::move(members.front());
        if (sites.back().role == Role::kExperts) return std::make_unique<HostExperts>(std::move(members));
        if (sites.back().role == Role::kStreams) {
            return make_streaming(std::move(members), streamed_weight_bytes(*model_, sites.back().part),
                                  plan().least_streamed_rows);
        }
        std::vector<RowDuty> duties;
        for (const Site& site : sites) {
            duties.push_back({site.rows.value_or(RowShare{}), exchange_bytes(*model_, site, plan().limits)});
        }
        return make_row_split(std::move(members), duties);
    }

    [[nodiscard]] bool is_hardware(const Site& site) const { return site.gpu && !report_of(site).software; }

    void prove(const Site& site, ops::Executor& executor, const std::vector<ops::Op>& largest) {
        if (!site.gpu) return;
        gpu::prove_kernels(executor, site.profile, largest);
        for (const auto& [rung, reason] : dynamic_cast<gpu::Executor&>(executor).ladder().rejected) {
            deployment_.rejections[fmt::format("{}: {}", site.device, rung)] = reason;
        }
    }

    [[nodiscard]] std::unique_ptr<ImageStage> bring_up_encoder(const Site& site,
                                                               std::unique_ptr<ops::Executor> executor) {
        auto encoder =
            std::make_unique<ImageStage>(model_, std::move(executor), site, plan().limits, options_.flash_attention);
        prove(site, encoder->executor(), encoder->largest_ops());
        encoder->warm_up(is_hardware(site));
        encoder->executor().save_kernels();
        if (options_.check_results) encoder->check_results(options_.threads);
        return encoder;
    }

    [[nodiscard]] std::unique_ptr<Runner> bring_up_draft(const Site& site,
                                                         const std::shared_ptr<ops::Executor>& executor) {
        if (auto* gpu = dynamic_cast<gpu::Executor*>(executor.get())) release_into(*gpu, model_->draft->files);
        const Runner::Limits limits = draft_limits(model_->draft->hyper, plan().limits);
        std::vector<std::unique_ptr<Stage>> stages;
        Stage& stage = *stages.emplace_back(
            std::make_unique<Stage>(model_->draft, executor, site, limits, options_.flash_attention));
        prove(site, *executor, largest_ops(stage, limits));
        warm_up(stage, limits, is_hardware(site));
        executor->save_kernels();
        return make_staged_runner(std::move(stages), {.plan = {.sites = {site}, .limits = limits}});
    }

    /// `sites` are a home and those that serve it.
    [[nodiscard]] std::unique_ptr<Stage> bring_up(std::span<const Site> sites, Relay::Members members) {
        std::vector<ops::Executor*> executors;
        for (const auto& member : members) executors.push_back(member.get());
        const Site& home = sites.front();
        auto stage = std::make_unique<Stage>(model_, join(sites, std::move(members)), home, plan().limits,
                                             options_.flash_attention, options_.cache_types);

        const std::vector<ops::Op> largest = largest_ops(*stage, plan().limits);
        auto* relay = dynamic_cast<Relay*>(&stage->executor());
        const auto divided = relay != nullptr ? relay->divide(largest) : std::vector(1, largest);
        for (size_t i = 0; i < sites.size(); ++i) prove(sites[i], *executors[i], divided[i]);
        warm_up(*stage, plan().limits,
                std::ranges::all_of(sites, [this](const Site& site) { return is_hardware(site); }));
        stage->executor().save_kernels();
        if (options_.check_results) stage->check_results(home.part, options_.threads);
        return stage;
    }

    /// Two pieces for each stage keep every one busy for over two thirds of a step. Streamed weights would be sent
    /// once for each piece.
    [[nodiscard]] Pipelining pipelining() const {
        const auto stages = static_cast<uint32_t>(std::ranges::count_if(
            plan().sites, [](const Site& site) { return site.role == Role::kHome && site.part.layers > 0; }));
        return {.most_pieces = stages > 1 && plan().least_streamed_rows == 0 ? 2 * stages : 1};
    }

    const std::shared_ptr<const models::Model>& model_;
    const Machine& machine_;
    const LoadOptions& options_;
    Deployment deployment_;
};

}  // namespace

void check_gpus(const LoadOptions& options) {
    const bool may_fail = options.requires_gpu || !options.device.empty();
    if (may_fail) choose_gpus(wants_gpus(options) ? gpu::survey_devices("") : gpu::Survey{}, options);
}

Plan plan_model(const models::Model& model, const LoadOptions& options) {
    return plan_on(survey_machine(options), model, options);
}

std::unique_ptr<ModelRunner> make_runner(const std::shared_ptr<const models::Model>& model,
                                         const LoadOptions& options) {
    Machine machine = survey_machine(options);
    const bool had_proportions = machine.has_proportions();
    std::map<std::string, std::string> rejections;
    while (true) {
        try {
            return Deployer(model, machine, options).deploy(rejections);
        } catch (const gpu::UnfitDevice& error) {
            rejections[fmt::format("{}: {}", error.device(), gpu::rungs::kBaseline)] = error.what();
            std::erase_if(machine.gpus, [&](const ChosenGpu& gpu) { return gpu.device.name == error.device(); });
            if (had_proportions && !machine.has_proportions()) machine.gpus.clear();  // -ts rules out the rest
            machine.why_no_gpu = fmt::format("{}. `vkserve selftest` shows more.", error.what());
            if (options.requires_gpu && machine.gpus.empty()) fail("--require-gpu is set, but {}", machine.why_no_gpu);
            spdlog::warn("RUNNING {}, as {}. `vkserve selftest` shows more.",
                         machine.gpus.empty() ? "ON THE CPU" : "WITHOUT " + error.device(), error.what());
        }
    }
}

}  // namespace vkserve::runtime
