#pragma once

// What `vkserve validate` finds out about one build, and all that `vkserve compare` knows of it.
// docs/promotion-reports.md describes the file. Stored reports must stay readable: see codec.h before changing a field.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"

namespace vkserve::promote {

inline constexpr uint64_t kReportVersion = 1;

using Facts = std::map<std::string, std::string>;

struct Build {
    std::string id;  // the program's SHA-256; empty for a server at a URL
    std::string version;
    std::string compiler;
    Facts shaders;  // the SHA-256 of each module
};

struct Identity {
    std::string url;  // empty: validate ran the server itself
    Build build;
    Facts facts;        // which two reports must share: "driver", "model", "setting.ctx-size"
    Facts chosen;       // what the server made of settings that were left to it; these follow the free memory
    Facts model_files;  // the SHA-256 of each
};

/// Each runs in a process of its own.
namespace passes {
inline constexpr std::string_view kServed = "served";  // with the settings as given, and timed
inline constexpr std::string_view kDeterministic = "deterministic";
inline constexpr std::string_view kValidation = "validation";  // as served, under the layer
}  // namespace passes

/// What follows a request's id or a criterion, for its other outputs.
inline constexpr const char* kAsServed = ", as served";
inline constexpr const char* kInBatch = ", in a batch";

/// What made a kernel run.
namespace sources {
inline constexpr std::string_view kLoading = "loading";  // counts for no requirement
inline constexpr std::string_view kRequests = "requests";
inline constexpr std::string_view kSelftest = "selftest";
}  // namespace sources

/// The runs of one kernel for one kind of op. See ops::Label and ops::KernelUse.
struct Reached {
    std::string pass;
    std::string source;
    std::string device;
    std::string op;
    std::string type;
    std::string kernel;
    uint64_t count = 0;
    std::map<std::string, uint64_t> shapes;
};

/// Something that must have run. An empty member matches anything.
struct Requirement {
    std::string op;  // or several that `|` joins, of which one is enough
    std::string type;
    std::string shader;  // a module, or all the formats of one
    std::string source;

    [[nodiscard]] bool is_met_by(const Reached& reached) const;
    /// Such as "IM2COL f16".
    [[nodiscard]] std::string name() const;
};

struct Coverage {
    std::vector<Requirement> required;
    std::vector<Reached> reached;
    Facts rejected;  // as runtime::Deployment::rejections
};

/// The layer's messages of one kind about one kernel.
struct Violation {
    std::string vuid;
    std::string kernel;  // empty if they name none
    uint64_t count = 0;
    std::string message;  // the first
};

struct ShaderValidation {
    std::string status = "not run";  // or "clean", or "violations"
    std::string reason;              // why it did not run, or not to its end
    bool control_caught = false;
    std::vector<Violation> violations;
    Facts remarks;  // the first text of each warning about no kernel, such as about a driver's own calls; by its id

    /// Only then does the absence of a violation mean anything.
    [[nodiscard]] bool is_complete() const { return status != "not run" && reason.empty() && control_caught; }
};

struct Alternative {
    std::string token;  // its text, or "bytes:\xc3" if that is not UTF-8
    double logprob = 0;
};

struct DrawnToken {
    std::string token;
    double logprob = 0;
    std::vector<Alternative> top;  // the likeliest first
};

struct Call {
    std::string name;
    std::string arguments;  // compact JSON with sorted keys, if they are JSON

    bool operator==(const Call&) const = default;
};

struct Output {
    std::string error;  // if there is one, the rest is empty
    std::string text;
    std::string reasoning;
    std::vector<Call> calls;
    std::string finish;
    std::vector<DrawnToken> tokens;               // none where the route or the server gives no log probabilities
    std::vector<std::vector<double>> embeddings;  // one for each input

    /// What a sign-off names: the SHA-256 of the text, the reasoning and the calls.
    [[nodiscard]] std::string hash() const;
    /// Those three, for a person to read.
    [[nodiscard]] std::string transcript() const;
};

/// One acceptance criterion, and how the build did.
struct Check {
    std::string criterion;
    bool passed = false;
    std::string detail;
};

/// One timed run of a request, as its client saw it.
struct Latency {
    double first_token_ms = 0;
    double total_ms = 0;
    uint64_t tokens = 0;

    /// After the first. There must be more than one.
    [[nodiscard]] double ms_per_token() const { return (total_ms - first_token_ms) / static_cast<double>(tokens - 1); }
};

/// `figure` is a member of Latency, or a function of one.
std::vector<double> figures_of(const std::vector<Latency>& latencies, const auto& figure) {
    std::vector<double> figures;
    figures.reserve(latencies.size());
    for (const Latency& latency : latencies) figures.push_back(std::invoke(figure, latency));
    return figures;
}

struct RequestResult {
    std::string id;
    std::string path;
    std::string body;  // its beginning, for a person to read
    std::string body_hash;
    bool takes_likeliest = false;  // greedy, with no bias or penalty, so the log probabilities explain each token
    Output output;
    std::string output_hash;
    std::optional<Output> served;  // without --deterministic, whose kernels are others
    std::vector<Output> batched;   // as served beside other requests: each different answer once
    std::vector<Check> checks;
    std::vector<std::string> sign_off;  // questions for a person
    std::vector<Latency> latencies;

    /// What production gives for this request alone.
    [[nodiscard]] const Output& as_served() const { return served ? *served : output; }
    /// Then the criteria and the sign-off must hold for both outputs.
    [[nodiscard]] bool is_served_otherwise() const {
        return served && (served->error != output.error || served->hash() != output.hash());
    }
};

struct SelftestResult {
    std::string op;
    std::string device;
    uint64_t passed = 0;
    uint64_t failed = 0;
    std::string first_failure;
};

struct Throughput {
    uint64_t clients = 0;
    std::vector<double> tokens_per_second;  // of each round
    std::string error;
};

struct Report {
    std::string created;  // "2026-01-31T12:00:00Z"
    Identity identity;
    Coverage coverage;
    ShaderValidation shader_validation;
    std::vector<RequestResult> requests;
    std::vector<SelftestResult> selftests;
    Throughput throughput;
};

/// The module of a kernel: "matmul/baseline.q4_k".
std::string_view shader_of(std::string_view kernel);
/// A module without its format: "matmul/baseline".
std::string_view family_of(std::string_view shader);
/// Whether `part` is among those that `+` joins.
bool has_part(std::string_view joined, std::string_view part);

Json report_json(const Report& report);
/// Errors name the file, and the field that is wrong.
Report read_report(const std::filesystem::path& path);

}  // namespace vkserve::promote
