#include "engine/selftest/result_checker.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/selftest/comparison.h"
#include "engine/selftest/subject.h"

namespace vkserve::selftest {

ResultChecker::ResultChecker(ops::Executor& device, uint32_t threads)
    : device_(device), threads_(threads > 0 ? threads : usable_cores()) {}

ResultChecker::~ResultChecker() {
    spdlog::info("--check-results: {} ops on {} agreed with the reference; the worst used {:.2g} of its tolerance",
                 agreed_, device_.name(), worst_);
}

void ResultChecker::add_weights(const ops::Matrix& loaded, std::span<const std::byte> stored, std::string place) {
    sources_[address_of(loaded)] = {stored, std::move(place)};
}

void ResultChecker::run(std::span<const ops::Op> ops) {
    std::string_view place = "the output layer";  // the only part that begins without a matrix
    for (size_t i = 0; i < ops.size(); ++i) {
        Mirror mirror(device_, threads_, sources_);
        const Finding finding = compare(mirror, ops[i]);
        if (!mirror.place().empty()) {
            place = std::holds_alternative<ops::Embed>(ops[i]) ? "the embeddings" : mirror.place();
        }
        if (!finding.agrees()) {
            fail(
                "--check-results: {} diverges in {}, at op {} of the step: {} {}; kernels {}; error {:.3g}, "
                "tolerance {:.3g}",
                device_.name(), place, i + 1, finding.op, finding.shape, fmt::join(kernels_of(device_, ops[i]), ", "),
                finding.error, finding.tolerance);
        }
        ++agreed_;
        if (finding.error > 0) worst_ = std::max(worst_, finding.error / finding.tolerance);
    }
}

}  // namespace vkserve::selftest
