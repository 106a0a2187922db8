#include "server/promote/validate/validate.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/promote/validate/identity.h"
#include "server/promote/validate/pass.h"
#include "server/promote/validate/recorder.h"

namespace vkserve::promote {
namespace {

// That mode streams no weights, which can leave room for more layers.
constexpr const char* kDeterministicPlacement = "placement.deterministic";

class BuildValidator {
public:
    BuildValidator(const Workload& workload, const OwnServer& server)
        : workload_(workload), server_(server), recorder_(workload) {}

    Report run() && {
        report().identity.build = this_build();
        identify_model(server_.model, report().identity);
        const bool uses_gpu = run_served();
        if (!server_.is_deterministic) run_deterministic();

        ShaderValidation& validation = report().shader_validation;
        try {
            if (!uses_gpu) fail("the model runs on the CPU, which has no shaders");
            run_validation();
        } catch (const Error& error) {
            validation.reason = error.what();
        }
        if (validation.reason.empty()) validation.status = "clean";
        if (!validation.violations.empty()) validation.status = "violations";
        return std::move(recorder_).finish();
    }

private:
    Report& report() { return recorder_.report; }
    Facts& facts() { return report().identity.facts; }

    void add_coverage(PassCoverage coverage) {
        std::ranges::move(coverage, std::back_inserter(report().coverage.reached));
    }

    [[nodiscard]] Pass start(std::string_view pass) const {
        spdlog::info("starting the {} pass", pass);
        PassOrder order{.pass = std::string(pass), .model_path = server_.model};
        if (pass != passes::kDeterministic) order.selftests = workload_.selftests;
        return {server_.arguments, std::move(order), server_.request_timeout};
    }

    /// Returns whether the model ran on a GPU.
    bool run_served() {
        Pass pass = start(passes::kServed);
        facts().merge(Facts(pass.ready().identity.facts));
        facts()[kDeterministicPlacement] = facts().at("placement");
        report().identity.model_files.merge(Facts(pass.ready().identity.model_files));
        report().identity.chosen = pass.ready().identity.chosen;
        report().coverage.rejected = pass.ready().rejected;
        recorder_.record_outputs(pass.target());
        recorder_.check_streams(pass.target(), server_.is_deterministic);
        recorder_.record_batches(pass.target());
        add_coverage(pass.end_coverage());
        recorder_.record_times(pass.target());
        PassEnd end = pass.finish();
        add_coverage(std::move(end.coverage));
        report().selftests = std::move(end.selftests);
        return pass.ready().uses_gpu;
    }

    void run_deterministic() {
        Pass pass = start(passes::kDeterministic);
        facts()[kDeterministicPlacement] = pass.ready().identity.facts.at("placement");
        for (const auto& [rung, reason] : pass.ready().rejected) {
            if (!report().coverage.rejected.contains(rung))
                report().coverage.rejected[rung + ", deterministic"] = reason;
        }
        for (RequestResult& result : report().requests) result.served = std::move(result.output);
        recorder_.record_outputs(pass.target());
        recorder_.check_streams(pass.target(), true);
        add_coverage(pass.end_coverage());
        pass.finish();
    }

    void run_validation() {
        Pass pass = start(passes::kValidation);
        if (const std::string& placement = pass.ready().identity.facts.at("placement");
            placement != facts().at("placement")) {
            fail("under the layer the model was placed in another way ({}); give -ngl and -ts", placement);
        }
        const std::string error = recorder_.repeat(pass.target());
        add_coverage(pass.end_coverage());
        PassEnd end = pass.finish();
        add_coverage(std::move(end.coverage));
        report().shader_validation = std::move(end.shader_validation);
        if (!error.empty()) fail("under the layer, {}", error);
        for (size_t i = 0; i < end.selftests.size(); ++i) {
            const SelftestResult& result = end.selftests[i];
            if (result.failed <= report().selftests.at(i).failed) continue;
            fail("under the layer, the self-test of {} failed: {}", result.op, result.first_failure);
        }
    }

    const Workload& workload_;
    const OwnServer& server_;
    Recorder recorder_;
};

/// llama-server and vkserve tell of themselves at /props. Other servers stay unknown.
void identify_remote(Connection& connection, Identity& identity) {
    try {
        const Json props = parse_json(connection.fetch("/props"), "/props");
        if (const Json& build = json_member(props, "build_info"); build.is_string()) identity.build.version = build;
        const Json& context = json_member(json_member(props, "default_generation_settings"), "n_ctx");
        if (context.is_number()) identity.chosen["ctx-size"] = dump_json(context);
        if (const Json& slots = json_member(props, "total_slots"); slots.is_number()) {
            identity.chosen["parallel"] = dump_json(slots);
        }
    } catch (const Error& error) {
        spdlog::debug("the server has no /props: {}", error.what());
    }
}

}  // namespace

Report validate_build(const Workload& workload, const OwnServer& server) {
    return BuildValidator(workload, server).run();
}

Report validate_url(const Workload& workload, Target target, const std::filesystem::path& model,
                    const std::filesystem::path& projector) {
    Recorder recorder(workload);
    Report& report = recorder.report;
    report.identity.url = target.url;
    report.shader_validation.reason = "the server is another process, reached with --url";
    Connection connection(target);
    try {
        const Json models = json_member(parse_json(connection.fetch("/v1/models"), "the reply"), "data");
        const Json& first = models.is_array() && !models.empty() ? json_member(models[0], "id") : models;
        if (target.model.empty() && first.is_string()) target.model = first;
    } catch (const Error& error) {
        fail("cannot list the models at {}: {}", target.url, error.what());
    }
    report.identity.chosen["alias"] = target.model;
    identify_remote(connection, report.identity);
    if (!model.empty()) identify_model(model, report.identity);
    if (!projector.empty()) identify_projector(projector, report.identity);

    recorder.record_outputs(target);
    recorder.check_streams(target, false);
    recorder.record_batches(target);
    recorder.record_times(target);
    return std::move(recorder).finish();
}

}  // namespace vkserve::promote
