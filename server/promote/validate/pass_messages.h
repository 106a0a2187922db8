#pragma once

// What `vkserve validate` and the process of one of its passes say to each other, in this order:
//
//     PassOrder ->
//               <- PassReady       the server listens
//     anything  ->                 the requests that count for the coverage are done
//               <- PassCoverage
//     anything  ->                 so are the timed ones
//               <- PassEnd
//
// A PassFailure may take the place of any answer.

#include <string>
#include <vector>

#include "engine/base/child.h"
#include "engine/selftest/selftest.h"
#include "server/promote/report_fields.h"

namespace vkserve::selftest {

void fields(Selection& it, auto visit) {
    visit("ops", it.ops);
    visit("formats", it.formats);
    visit("texts", it.texts);
}

}  // namespace vkserve::selftest

namespace vkserve::promote {

inline constexpr ChildRole kPassRole{"vkserve-pass", "VKSERVE_PASS_PARENT"};

struct PassOrder {
    std::string pass;
    std::string model_path;
    std::string key;  // keeps the machine's other users out of the figures
    std::vector<selftest::Selection> selftests;
};

struct PassReady {
    std::string url;
    Identity identity;
    Facts rejected;
    bool uses_gpu = false;
};

using PassCoverage = std::vector<Reached>;

struct PassEnd {
    PassCoverage coverage;  // of the self-test
    std::vector<SelftestResult> selftests;
    ShaderValidation shader_validation;  // without its status
};

struct PassFailure {
    std::string failure;
};

void fields(PassOrder& it, auto visit) {
    visit("pass", it.pass);
    visit("model_path", it.model_path);
    visit("key", it.key);
    visit("selftests", it.selftests);
}

void fields(PassReady& it, auto visit) {
    visit("url", it.url);
    visit("identity", it.identity);
    visit("rejected", it.rejected);
    visit("uses_gpu", it.uses_gpu);
}

void fields(PassEnd& it, auto visit) {
    visit("coverage", it.coverage);
    visit("selftests", it.selftests);
    visit("shader_validation", it.shader_validation);
}

void fields(PassFailure& it, auto visit) { visit("failure", it.failure); }

}  // namespace vkserve::promote
