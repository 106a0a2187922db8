#pragma once

#include "engine/runtime/load.h"
#include "engine/selftest/selftest.h"

namespace vkserve::cli {

struct SelftestOptions {
    selftest::Selection selection;  // -o, --format, --case
    bool json = false;              // --json
};

/// `vkserve selftest`: prints to standard output. Returns whether something ran and nothing failed.
bool run_selftest(const runtime::LoadOptions& load, const SelftestOptions& options);

}  // namespace vkserve::cli
