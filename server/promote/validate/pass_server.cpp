#include "server/promote/validate/pass_server.h"

#include <spdlog/spdlog.h>

#include <set>

#include "engine/base/calendar.h"
#include "engine/base/host.h"
#include "engine/gpu/audit.h"
#include "engine/ops/coverage.h"
#include "server/api/service.h"
#include "server/http/server.h"
#include "server/promote/validate/identity.h"
#include "server/promote/validate/pass_messages.h"

namespace vkserve::promote {
namespace {

constexpr size_t kMaxMessageBytes = 2000;

struct UsedDevice {
    bool gpu;
    std::string name;
    std::string profile;

    auto operator<=>(const UsedDevice&) const = default;
};

void tell(const auto& message) { parent::send(dump_json(encode(message))); }

std::string await_parent() {
    std::optional<std::string> message = parent::receive();
    if (!message) std::_Exit(EXIT_FAILURE);
    return *std::move(message);
}

class PassServer {
public:
    PassServer(PassOrder order, api::BackendOptions options, const http::Limits& limits)
        : order_(std::move(order)), options_(std::move(options)), limits_(limits) {}

    void run() {
        is_validating() ? gpu::count_validation_messages() : gpu::keep_validation_off();
        if (order_.pass == passes::kDeterministic) options_.load.deterministic = true;
        // The first pass has logged the plan.
        if (order_.pass != passes::kServed && spdlog::get_level() == spdlog::level::info) {
            spdlog::set_level(spdlog::level::warn);
        }
        pin_prompt_time(kPromptInstant);
        keep_heaps_small();

        ops::coverage::start();
        serve();
        ops::coverage::start();
        PassEnd end{.selftests = run_selftests()};
        end.coverage = take_coverage(sources::kSelftest);
        if (is_validating()) end.shader_validation = finish_validation();
        tell(end);
    }

private:
    [[nodiscard]] bool is_validating() const { return order_.pass == passes::kValidation; }

    void serve() {
        const auto backend = std::make_shared<api::Backend>(order_.model_path, options_);
        // The layer also sees the warm-up, so a fix may have to be judged by it.
        PassCoverage coverage = take_coverage(sources::kLoading);
        if (!is_validating()) coverage.clear();

        api::Service service;
        service.open(backend);
        const http::Server server({.port = 0, .api_keys = {order_.key}, .limits = limits_}, service.routes());
        PassReady ready{.url = server.url(), .rejected = backend->deployment.rejections};
        identify_server(*backend, options_, limits_, ready.identity);
        for (const runtime::Site& site : backend->deployment.plan.sites) {
            devices_.insert({site.gpu, site.device, site.profile});
            ready.uses_gpu = ready.uses_gpu || site.gpu;
        }
        tell(ready);

        await_parent();
        ops::coverage::stop();
        std::ranges::move(take_coverage(sources::kRequests), std::back_inserter(coverage));
        tell(coverage);

        await_parent();
        if (const auto failure = backend->engine.failure()) fail("the engine has failed: {}", *failure);
    }

    [[nodiscard]] PassCoverage take_coverage(std::string_view source) const {
        std::map<ops::KernelUse, Reached> merged;  // over the shapes
        for (const auto& [use, count] : ops::coverage::take()) {
            const auto& [op, type, shape] = use.label;
            const Reached blank{order_.pass, std::string(source), use.device, op, type, use.kernel};
            Reached& reached = merged.try_emplace({use.device, {op, type}, use.kernel}, blank).first->second;
            reached.count += count;
            if (!shape.empty()) reached.shapes[shape] += count;
        }
        PassCoverage coverage;
        for (auto& [use, reached] : merged) coverage.push_back(std::move(reached));
        return coverage;
    }

    /// On each device that the model ran on, which has its memory back by now.
    [[nodiscard]] std::vector<SelftestResult> run_selftests() const {
        std::vector<SelftestResult> results;
        if (order_.selftests.empty()) return results;
        const runtime::LoadOptions& load = options_.load;
        for (const auto& [gpu, name, profile] : devices_) {
            const selftest::Opener open = gpu ? selftest::gpu_opener(name, profile, load.deterministic)
                                              : selftest::cpu_opener(load.threads, load.deterministic);
            for (const selftest::Selection& selection : order_.selftests) {
                results.push_back(run_selftest(selection, open));
                results.back().device = name;
            }
        }
        return results;
    }

    static SelftestResult run_selftest(const selftest::Selection& selection, const selftest::Opener& open) {
        SelftestResult result{.op = selection.ops.front()};
        const auto note_failures = [&result](size_t count, std::string cause) {
            if (result.failed == 0) result.first_failure = std::move(cause);
            result.failed += count;
        };
        const auto note = [&](const selftest::Run& run) {
            if (run.result.passed()) return void(++result.passed);
            const auto& [error, tolerance, problem] = run.result;
            const std::string cause = fmt::format("error {:.3g}, tolerance {:.3g}", error, tolerance);
            note_failures(
                1, fmt::format("{}, on {}: {}", run.test.name, run.variant.rung, problem.empty() ? cause : problem));
        };
        const selftest::Ending ending = selftest::run_cases(selftest::select_cases(selection), open(), open, note);
        if (!ending.reason.empty()) note_failures(std::max<size_t>(ending.cases_left, 1), ending.reason);
        return result;
    }

    /// The control comes last, so it also shows that the layer has not given up on the way.
    [[nodiscard]] ShaderValidation finish_validation() const {
        ShaderValidation validation;
        for (const auto& [id, kernel, count, first] : gpu::take_validation_messages()) {
            if (id.ends_with("GPU-Assisted-Validation")) {
                validation.reason = "the layer could not check everything: " + printable(first, 400);
            } else if (id.starts_with("WARNING-") && kernel.empty()) {
                validation.remarks[id] = first.substr(0, kMaxMessageBytes);
            } else {
                validation.violations.push_back({id, kernel, count, first.substr(0, kMaxMessageBytes)});
            }
        }
        try {
            for (const auto& [gpu, name, profile] : devices_) {
                if (gpu) gpu::prove_validation(name, profile);
            }
            validation.control_caught = true;
        } catch (const std::exception& error) {
            validation.reason = error.what();
        }
        return validation;
    }

    PassOrder order_;
    api::BackendOptions options_;
    http::Limits limits_;
    std::set<UsedDevice> devices_;
};

}  // namespace

bool attach_as_pass() { return parent::attach(kPassRole); }

void serve_pass(api::BackendOptions options, const http::Limits& limits) {
    try {
        PassServer(decode<PassOrder>(parse_json(await_parent(), "the order")), std::move(options), limits).run();
    } catch (const std::exception& error) {
        tell(PassFailure{error.what()});
    }
    std::_Exit(EXIT_SUCCESS);  // the exit handlers of drivers and layers can hang
}

}  // namespace vkserve::promote
