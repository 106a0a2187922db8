#include "server/promote/validate/validate.h"

#include <fmt/chrono.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/files/digest.h"
#include "server/promote/validate/criteria.h"
#include "server/promote/validate/identity.h"
#include "server/promote/validate/pass.h"
#include "server/promote/validate/requests.h"

namespace vkserve::promote {
namespace {

constexpr size_t kShownBodyBytes = 4096;

// That mode streams no weights, which can leave room for more layers.
constexpr const char* kDeterministicPlacement = "placement.deterministic";

/// Sends a workload's requests in each of the ways, and gathers the report.
class Recorder {
public:
    explicit Recorder(const Workload& workload) : workload_(workload), stream_errors_(workload.requests.size()) {
        report.created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
        report.coverage.required = workload.coverage;
        report.throughput.clients = workload.clients;
        identify_workload(workload, report.identity);
        for (const WorkloadRequest& request : workload.requests) {
            std::string shown = dump_json(request.body, 1);
            if (shown.size() > kShownBodyBytes) {
                shown = shown.substr(0, valid_utf8_prefix(std::string_view(shown).substr(0, kShownBodyBytes))) + "...";
            }
            report.requests.push_back({.id = request.id,
                                       .path = std::string(request.route->path),
                                       .body = std::move(shown),
                                       .body_hash = sha256(dump_json(request.body)),
                                       .takes_likeliest = takes_likeliest(request),
                                       .sign_off = request.criteria.sign_off});
        }
    }

    void record_outputs(const Target& target) {
        for (size_t i = 0; i < size(); ++i) report.requests[i].output = ask(target, workload_.requests[i]);
    }

    /// Unrecorded, it warms the server up and reaches the kernels for batches.
    void run_round(const Target& target, bool is_recorded) {
        Connection connection(target);
        for (size_t i = 0; i < size(); ++i) {
            if (!works(i)) continue;
            try {
                const Latency latency = time_request(connection, target, workload_.requests[i]);
                if (is_recorded) report.requests[i].latencies.push_back(latency);
            } catch (const Error& error) {
                stream_errors_[i] = error.what();
            }
        }
        const std::vector<const WorkloadRequest*> requests = working();
        if (requests.empty() || !report.throughput.error.empty()) return;
        try {
            const double speed = run_together(target, requests, workload_.clients);
            if (is_recorded) report.throughput.tokens_per_second.push_back(speed);
        } catch (const Error& error) {
            report.throughput.error = error.what();
        }
    }

    void record_times(const Target& target) {
        spdlog::info("timing {} rounds", workload_.repetitions);
        for (uint32_t round = 0; round < workload_.repetitions; ++round) run_round(target, true);
    }

    /// Runs again all that has worked so far, and records nothing. Returns the first error, if there is one.
    [[nodiscard]] std::string repeat(const Target& target) const {
        const std::vector<const WorkloadRequest*> requests = working();
        for (const WorkloadRequest* request : requests) {
            const std::string error = ask(target, *request).error;
            if (!error.empty()) return fmt::format("the request '{}' failed: {}", request->id, error);
        }
        try {
            if (workload_.clients > 1) run_together(target, requests, workload_.clients);
        } catch (const Error& error) {
            return fmt::format("a request failed beside others: {}", error.what());
        }
        return {};
    }

    void add_coverage(PassCoverage coverage) {
        std::ranges::move(coverage, std::back_inserter(report.coverage.reached));
    }

    Report finish() && {
        for (size_t i = 0; i < size(); ++i) {
            RequestResult& result = report.requests[i];
            result.output_hash = result.output.hash();
            result.checks = check_criteria(workload_.requests[i].criteria, result.output, result.latencies);
            if (result.output.error.empty() && result.served && !result.served->error.empty()) {
                result.checks.push_back({"succeeds as served", false, result.served->error});
            }
            if (!stream_errors_[i].empty()) result.checks.push_back({"succeeds when timed", false, stream_errors_[i]});
            if (!result.output.error.empty()) {
                spdlog::warn("{}: the request failed: {}", workload_.requests[i].place, result.output.error);
            }
        }
        return std::move(report);
    }

    Report report;

private:
    [[nodiscard]] size_t size() const { return workload_.requests.size(); }
    [[nodiscard]] bool works(size_t i) const {
        return report.requests[i].output.error.empty() && stream_errors_[i].empty();
    }

    [[nodiscard]] std::vector<const WorkloadRequest*> working() const {
        std::vector<const WorkloadRequest*> requests;
        for (size_t i = 0; i < size(); ++i) {
            if (works(i)) requests.push_back(&workload_.requests[i]);
        }
        return requests;
    }

    const Workload& workload_;
    std::vector<std::string> stream_errors_;  // for each request
};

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
        report().identity.chosen = pass.ready().identity.chosen;
        report().coverage.rejected = pass.ready().rejected;
        recorder_.record_outputs(pass.target());
        recorder_.run_round(pass.target(), false);
        recorder_.add_coverage(pass.end_coverage());
        recorder_.record_times(pass.target());
        PassEnd end = pass.finish();
        recorder_.add_coverage(std::move(end.coverage));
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
        recorder_.add_coverage(pass.end_coverage());
        pass.finish();
    }

    void run_validation() {
        Pass pass = start(passes::kValidation);
        if (const std::string& placement = pass.ready().identity.facts.at("placement");
            placement != facts().at("placement")) {
            fail("under the layer the model was placed in another way ({}); give -ngl and -ts", placement);
        }
        const std::string error = recorder_.repeat(pass.target());
        recorder_.add_coverage(pass.end_coverage());
        PassEnd end = pass.finish();
        recorder_.add_coverage(std::move(end.coverage));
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

Report validate_url(const Workload& workload, Target target, const std::filesystem::path& model) {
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

    recorder.record_outputs(target);
    recorder.run_round(target, false);
    recorder.record_times(target);
    return std::move(recorder).finish();
}

}  // namespace vkserve::promote
