#pragma once

// What `vkserve validate` runs, and what it must find. docs/workloads.md describes the file.

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/selftest/selftest.h"
#include "server/promote/report.h"
#include "server/promote/workload/pattern.h"
#include "server/promote/workload/routes.h"

namespace vkserve::promote {

struct ExpectedCall {
    std::string name;
    std::optional<Json> arguments;  // a schema
};

struct Criteria {
    std::vector<std::string> contains;
    std::vector<std::string> not_contains;
    std::vector<Pattern> patterns;
    std::optional<Json> schema;
    std::vector<ExpectedCall> calls;
    std::optional<double> most_first_token_ms;  // these three are held to the median of the timed runs
    std::optional<double> most_total_ms;
    std::optional<double> least_tokens_per_second;
    std::vector<std::string> sign_off;
};

struct WorkloadRequest {
    std::string id;
    std::string place;  // "FILE: line N"
    const Route* route = nullptr;
    Json body;
    Criteria criteria;
};

struct Workload {
    std::string hash;
    Facts files;                               // the hash of each that it names, by that name
    std::vector<std::filesystem::path> paths;  // of those
    uint32_t repetitions = 10;
    uint32_t clients = 4;
    std::vector<WorkloadRequest> requests;
    std::vector<selftest::Selection> selftests;
    std::vector<Requirement> coverage;
};

/// An empty path gives config/promotion/default.yaml, which is built in. Errors name the line.
Workload read_workload(const std::filesystem::path& path);

/// "IM2COL" or "IM2COL:f16", in any case. Fails with the names that there are.
Requirement parse_op_requirement(std::string_view text);

}  // namespace vkserve::promote
