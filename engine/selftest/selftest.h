#pragma once

// Runs the cases of engine/ops/cases.h on every rung of one device.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/cases.h"
#include "engine/selftest/subject.h"

namespace vkserve::selftest {

/// A case is taken if it matches some entry of each list that is not empty.
struct Selection {
    std::vector<std::string> ops;      // of op_names()
    std::vector<std::string> formats;  // Format::name
    std::vector<std::string> texts;    // parts of Case::name
};

/// In alphabetical order.
std::vector<std::string> op_names();
std::vector<ops::Case> select_cases(const Selection& selection);

/// One case on one set of kernels.
struct Run {
    const ops::Case& test;
    Variant variant;         // empty if the case failed before it had one
    ops::CaseResult result;  // an exception is its `problem`
};

struct Ending {
    size_t cases_left = 0;  // not run, since the device had failed for good
    std::string reason;
};

/// Reports each run as it ends. If the device fails, the run that met that is a failure, and `reopen` replaces it.
Ending run_cases(std::span<const ops::Case> cases, std::unique_ptr<Subject> subject, const Opener& reopen,
                 const std::function<void(const Run&)>& report);

}  // namespace vkserve::selftest
