#pragma once

// The options of `validate` and `compare`.

#include <chrono>
#include <string>
#include <vector>

#include "server/promote/compare/comparison.h"

namespace vkserve::cli {

struct ValidateOptions {
    std::vector<std::string> arguments;  // the whole command line, for the passes
    std::string workload;                // empty: the default
    std::string out;
    std::string url;
    std::chrono::seconds request_timeout{600};
};

struct CompareOptions {
    std::vector<std::string> reports;  // the baseline's and the candidate's
    std::string sign_offs;
    promote::Policy policy;  // without the sign-offs
    std::string json;        // this and the next two are paths; "-" is standard output
    std::string junit;
    std::string html;
};

}  // namespace vkserve::cli
