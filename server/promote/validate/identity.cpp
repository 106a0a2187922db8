#include "server/promote/validate/identity.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "engine/base/host.h"
#include "engine/files/digest.h"
#include "engine/gpu/audit.h"
#include "engine/selftest/dispatch.h"
#include "server/version/version.h"

namespace vkserve::promote {
namespace {

namespace fs = std::filesystem;

std::string or_auto(uint32_t given, uint32_t effective) { return given == 0 ? "auto" : std::to_string(effective); }

std::string or_none(const auto& value) { return value ? fmt::to_string(*value) : "none"; }

std::string word_for(auto choice, std::initializer_list<const char*> words) {
    return std::data(words)[static_cast<size_t>(choice)];
}

std::string duty_of(const runtime::Site& site) {
    if (site.role == runtime::Role::kExperts) {
        return fmt::format("{}: experts of layers {}", site.device, fmt::join(site.host_experts, " "));
    }
    if (site.role == runtime::Role::kImages) return fmt::format("{}: images", site.device);
    if (site.role == runtime::Role::kDrafts) return fmt::format("{}: drafts", site.device);
    constexpr std::array kRoles{"", "rows of ", "prompts of "};
    const runtime::Part& part = site.part;
    std::vector<std::string> pieces;
    if (part.embeddings) pieces.emplace_back("embeddings");
    if (part.layers > 0)
        pieces.push_back(fmt::format("layers {}-{}", part.first_layer, part.first_layer + part.layers - 1));
    if (part.head) pieces.emplace_back("output");
    return fmt::format("{}: {}{}", site.device, kRoles.at(static_cast<size_t>(site.role)), fmt::join(pieces, ", "));
}

Facts device_facts(const runtime::Plan& plan) {
    std::vector<std::string> products;
    std::vector<std::string> drivers;
    std::vector<std::string> duties;
    for (const runtime::Site& site : plan.sites) {
        duties.push_back(duty_of(site));
        if (!site.gpu) continue;
        auto [product, driver] = gpu::hardware_of(site.device);
        products.push_back(std::move(product));
        drivers.push_back(std::move(driver));
    }
    const auto listed = [](const std::vector<std::string>& items, const char* otherwise) {
        return items.empty() ? otherwise : fmt::to_string(fmt::join(items, "; "));
    };
    const std::string layer = products.empty() ? "" : vk::validation_layer_version();
    return {{"device", listed(products, "CPU")},
            {"driver", listed(drivers, "none")},
            {"layer", layer.empty() ? "none" : layer},
            {"processor", fmt::format("{}, {}", processor_name(), selftest::dispatched_target())},
            {"placement", listed(duties, "")}};
}

Facts compute_settings(const runtime::LoadOptions& load, const runtime::Plan& plan) {
    const Runner::Limits& limits = plan.limits;
    const auto variable = [](const char* name) {
        const char* value = std::getenv(name);
        return std::pair<std::string, std::string>(name, value != nullptr ? value : "");
    };
    return {{"ctx-size", or_auto(load.context, limits.pages * kPageTokens)},
            {"parallel", or_auto(load.sequences, limits.sequences)},
            {"batch-size", or_auto(load.batch, load.batch)},
            {"ubatch-size", or_auto(load.micro_batch, load.micro_batch)},
            {"threads", std::to_string(load.threads > 0 ? load.threads : usable_cores())},
            {"n-gpu-layers", std::to_string(plan.gpu_layers())},
            {"split-mode", word_for(load.split_mode, {"none", "layer", "row"})},
            {"tensor-split", load.tensor_split.empty() ? "auto" : fmt::to_string(fmt::join(load.tensor_split, ","))},
            {"main-gpu", std::to_string(load.main_gpu.value_or(0))},
            {"op-offload", fmt::to_string(load.streams_weights)},
            {"op-offload-min-batch", std::to_string(plan.least_streamed_rows)},
            {"device-profile", load.device_profile.empty() ? runtime::kNativeProfile : load.device_profile},
            {"flash-attn", fmt::to_string(load.flash_attention)},
            {"cache-type-k", std::string(name_of(load.cache_types.keys))},
            {"cache-type-v", std::string(name_of(load.cache_types.values))},
            {"deterministic", fmt::to_string(load.deterministic)},
            {"check-results", fmt::to_string(load.check_results)},
            {"gpu-duty", fmt::format("{:g}", 100 * load.thermal_limits.duty)},
            {"max-temp", or_none(load.thermal_limits.celsius)},
            {"max-power", or_none(load.thermal_limits.watts)},
            variable("VKSERVE_DEVICE_LIMITS"),
            variable("VKSERVE_SUBMISSION_MS")};
}

/// Each is a fact only where it has an effect, so that reports of builds without it still compare.
Facts optional_settings(const runtime::LoadOptions& load, const runtime::Plan& plan) {
    Facts facts;
    if (load.full_windows && plan.limits.window > 0) facts["swa-full"] = "true";
    if (load.weights.quantize != nullptr) facts["quantize"] = load.weights.quantize->name;
    for (const auto& [path, scale] : load.weights.adapters) {
        std::string& adapters = facts["lora"];
        adapters += fmt::format("{}{}:{}", adapters.empty() ? "" : ",", sha256(MappedFile(path).bytes()), scale);
    }
    // Even at their defaults, since a setting that only one report has is no difference.
    if (!load.weights.projector.empty()) {
        facts["image-min-tokens"] = or_auto(load.weights.least_image_tokens, load.weights.least_image_tokens);
        facts["image-max-tokens"] = or_auto(load.weights.most_image_tokens, load.weights.most_image_tokens);
        facts["mmproj-offload"] = fmt::to_string(load.offloads_projector);
    }
    return facts;
}

std::string digest_of(const fs::path& model) {
    Identity own;
    identify_model(model, own);
    return own.facts.at("model");
}

/// As optional_settings().
Facts speculation_settings(const models::Model& model, const speculate::Options& options, const runtime::Plan& plan) {
    if (plan.limits.draft_tokens == 0) return {};
    Facts facts{{"spec-fixed", fmt::to_string(options.is_fixed)}};
    std::vector<std::string_view> types;
    if (options.looks_up) {
        types.emplace_back("ngram-simple");
        facts["spec-ngram-simple-size-n"] = std::to_string(options.least_match);
        facts["spec-ngram-simple-size-m"] = std::to_string(options.most_copied);
    }
    const bool has_model = plan.find(runtime::Role::kDrafts) != nullptr;
    if (has_model || plan.limits.predicts) {
        types.emplace_back(has_model ? "draft-simple" : "draft-mtp");
        facts["spec-draft-n-max"] = std::to_string(options.most_computed);
    }
    if (has_model) facts["spec-draft-model"] = digest_of(model.draft->path);
    facts["spec-type"] = fmt::to_string(fmt::join(types, ","));
    return facts;
}

Facts sampling_settings(const api::Settings& defaults) {
    const Sampling& sampling = defaults.sampling;
    return {{"n-predict", or_none(defaults.max_tokens)},
            {"seed", or_none(defaults.seed)},
            {"temp", fmt::to_string(sampling.temperature)},
            {"top-k", fmt::to_string(sampling.top_k)},
            {"top-p", fmt::to_string(sampling.top_p)},
            {"min-p", fmt::to_string(sampling.min_p)},
            {"repeat-penalty", fmt::to_string(sampling.repeat_penalty)},
            {"presence-penalty", fmt::to_string(sampling.presence_penalty)},
            {"frequency-penalty", fmt::to_string(sampling.frequency_penalty)},
            {"repeat-last-n", fmt::to_string(sampling.penalty_window)},
            {"reverse-prompt", dump_json(defaults.stop)},
            {"ignore-eos", fmt::to_string(defaults.ignore_eos)},
            {"cache-prompt", fmt::to_string(defaults.cache_prompt)}};
}

/// All that comes between a request and its tokens, and between the model's results and the reply.
Facts text_settings(const api::Backend& backend) {
    const api::ChatDefaults& chat = backend.chat_defaults;
    const Vocabulary& vocabulary = backend.tokenizer.vocabulary();
    return {{"chat-template", sha256(backend.chat_template.source())},
            {"chat-template-kwargs", dump_json(*backend.template_variables)},
            {"reasoning", chat.reasoning ? fmt::to_string(*chat.reasoning) : "auto"},
            {"reasoning-format", word_for(chat.reasoning_format, {"deepseek", "none", "deepseek-legacy"})},
            {"reasoning-budget", or_none(chat.reasoning_budget)},
            {"prefill-assistant", fmt::to_string(chat.prefills_assistant)},
            {"add-bos", fmt::to_string(vocabulary.add_bos)},
            {"add-eos", fmt::to_string(vocabulary.add_eos)},
            {"prompt-time", fmt::format("{:%FT%TZ}", fmt::gmtime(kPromptInstant))},
            {"embeddings", fmt::to_string(backend.pooling.has_value())},
            {"pooling", word_for(backend.pooling.value_or(Pooling::kNone), {"none", "mean", "cls", "last"})}};
}

Facts limit_settings(const http::Limits& limits, const Engine::Options& engine) {
    return {{"timeout", fmt::format("{:g}", static_cast<double>(limits.timeout.count()) / 1000)},
            {"max-queued", std::to_string(engine.max_queued)},
            {"max-connections", std::to_string(limits.connections)},
            {"max-body-size", std::to_string(limits.body_bytes >> 20)},
            {"max-body-memory", std::to_string(limits.all_bodies_bytes >> 20)}};
}

}  // namespace

Build this_build() {
    Build build{sha256(MappedFile("/proc/self/exe").bytes()), fmt::format("vkserve {}", version()), __VERSION__};
    for (const auto& [name, spirv] : gpu::workload_shaders()) build.shaders[std::string(name)] = sha256(spirv);
    return build;
}

void identify_model(const fs::path& path, Identity& identity) {
    const std::shared_ptr<const models::Model> model = models::open_model(path);
    std::vector<std::string> hashes;
    const auto add = [&](const MappedFile& file) {
        hashes.push_back(identity.model_files[fs::path(file.name()).filename()] = sha256(file.bytes()));
    };
    std::ranges::for_each(model->files->files(), add);
    if (fs::is_directory(path) || path.extension() == ".safetensors") {
        for (const auto& entry :
             fs::directory_iterator(fs::is_directory(path) ? path : fs::absolute(path).parent_path())) {
            const std::string name = entry.path().filename();
            // Not every JSON file, since reports may be kept there.
            const bool describes_model = name.ends_with("config.json") || name.starts_with("tokenizer.") ||
                                         name.starts_with("chat_template.") || name == "special_tokens_map.json";
            if (describes_model && entry.is_regular_file()) add(MappedFile(entry.path()));
        }
    }
    std::ranges::sort(hashes);
    identity.facts["model"] = hashes.size() == 1 ? hashes.front() : sha256(fmt::to_string(fmt::join(hashes, "")));
}

void identify_projector(const fs::path& path, Identity& identity) {
    identity.facts["projector"] = path.empty() ? "none" : sha256(MappedFile(path).bytes());
    if (!path.empty()) identity.model_files[path.filename()] = identity.facts.at("projector");
}

void identify_workload(const Workload& workload, Identity& identity) {
    identity.facts["workload"] = workload.hash;
    for (const auto& [name, hash] : workload.files) identity.facts["file." + name] = hash;
}

void identify_server(const api::Backend& backend, const api::BackendOptions& options, const http::Limits& limits,
                     Identity& identity) {
    const runtime::Plan& plan = backend.deployment.plan;
    identity.facts.merge(device_facts(plan));
    identify_projector(options.load.weights.projector, identity);
    for (const Facts& settings :
         {compute_settings(options.load, plan), optional_settings(options.load, plan),
          speculation_settings(*backend.model, options.load.speculation, plan), sampling_settings(backend.defaults),
          text_settings(backend), limit_settings(limits, options.engine)}) {
        for (const auto& [name, value] : settings) identity.facts["setting." + name] = value;
    }
    std::vector<std::string> shares;
    for (const runtime::Site& site : plan.sites) {
        if (site.rows) shares.push_back(fmt::format("{:.3f}", site.rows->size()));
    }
    identity.chosen = {{"ctx-size", std::to_string(plan.limits.pages * kPageTokens)},
                       {"parallel", std::to_string(plan.limits.sequences)},
                       {"ubatch-size", std::to_string(plan.limits.step_tokens)},
                       {"chat-format", std::string(backend.dialect.name())}};
    if (!shares.empty()) identity.chosen["tensor-split"] = fmt::to_string(fmt::join(shares, ","));
}

}  // namespace vkserve::promote
