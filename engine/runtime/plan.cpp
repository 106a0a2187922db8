#include "engine/runtime/plan.h"

#include <fmt/format.h>

#include <algorithm>

namespace vkserve::runtime {
namespace {

std::string describe_task(const Site& site, const Plan& plan, uint32_t layers) {
    const std::string part =
        fmt::format("{} of {} layers{}", site.part.layers, layers, site.part.head ? " and the output layer" : "");
    if (site.role == Role::kStreams) {
        return fmt::format("multiplies for the CPU in steps of {} tokens or more", plan.least_streamed_rows);
    }
    if (site.role == Role::kExperts) return fmt::format("runs the experts of {} layers", site.host_experts.size());
    if (site.role == Role::kImages) return "encodes images";
    if (site.role == Role::kDrafts) return "runs the draft model";
    if (!site.rows) return "runs " + part;
    const std::string rows = fmt::format("{:.0f}% of the rows", 100 * site.rows->size());
    return site.role == Role::kHome ? fmt::format("runs {}, with {}", part, rows)
                                    : fmt::format("multiplies {} of {}", rows, part);
}

}  // namespace

uint32_t Plan::gpu_layers() const {
    uint32_t count = 0;
    for (const Site& site : sites) {
        if (site.gpu && site.role == Role::kHome) count += site.part.layers + (site.part.head ? 1 : 0);
    }
    return count;
}

const Site* Plan::find(Role role) const {
    const auto found = std::ranges::find(sites, role, &Site::role);
    return found == sites.end() ? nullptr : &*found;
}

std::string format_bytes(uint64_t bytes) {
    const double mebibytes = static_cast<double>(bytes) / (1 << 20);
    return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

std::string to_string(const Footprint& footprint) {
    return fmt::format("{} of weights, {} of KV cache and {} for a step", format_bytes(footprint.weights),
                       format_bytes(footprint.cache), format_bytes(footprint.step));
}

std::vector<std::string> describe(const Plan& plan, uint32_t layers) {
    std::vector<std::string> lines;
    for (size_t i = 0; i < plan.sites.size(); ++i) {
        const Site& site = plan.sites[i];
        lines.push_back(fmt::format("{} {}: {}, of {} free", site.device, describe_task(site, plan, layers),
                                    to_string(plan.footprints[i]), format_bytes(site.free_bytes)));
    }
    const Runner::Limits& limits = plan.limits;
    lines.push_back(
        fmt::format("KV cache of {} tokens; up to {} tokens in a sequence, {} sequence{} at once, {} tokens in a step",
                    limits.pages * kPageTokens, limits.context, limits.sequences, limits.sequences == 1 ? "" : "s",
                    limits.step_tokens));
    if (limits.window > 0) {
        lines.push_back(fmt::format("layers with a window of {} tokens have a cache of {}", limits.window,
                                    limits.window_pages * kPageTokens));
    }
    if (limits.states > 0) lines.push_back(fmt::format("{} recurrent states, with their snapshots", limits.states));
    if (limits.cached_image_tokens > 0) {
        lines.push_back(
            fmt::format("up to {} image tokens in a request; main memory keeps the embeddings of the latest {}",
                        limits.request_image_tokens, limits.cached_image_tokens));
    }
    if (limits.draft_tokens > 0) {
        lines.push_back(fmt::format("speculative decoding, with up to {} draft tokens in a step{}", limits.draft_tokens,
                                    limits.predicts ? " and the prediction layer" : ""));
    }
    if (plan.cut_to_regions) {
        lines.emplace_back("these are under the defaults, since the device limits the size of a buffer");
    }
    return lines;
}

}  // namespace vkserve::runtime
