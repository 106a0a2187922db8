#pragma once

// --check-results: a model's ops one at a time, each against the reference on the device's own inputs.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "engine/ops/executor.h"
#include "engine/selftest/mirror.h"

namespace vkserve::selftest {

class ResultChecker {
public:
    /// The reference gets `threads`; 0: every core.
    ResultChecker(ops::Executor& device, uint32_t threads);
    ResultChecker(const ResultChecker&) = delete;
    ResultChecker& operator=(const ResultChecker&) = delete;
    /// Logs how much was checked.
    ~ResultChecker();

    /// Every matrix that an op uses must be added. `stored` is in file order, and outlives the checker.
    /// `place` is such as "layer 3", and names this op and those after it until the next matrix.
    void add_weights(const ops::Matrix& loaded, std::span<const std::byte> stored, std::string place);

    /// Runs the ops on the device. Fails at the first that diverges, with its place, name, shape, kernels and error.
    void run(std::span<const ops::Op> ops);

private:
    ops::Executor& device_;
    uint32_t threads_;
    MatrixSources sources_;
    uint64_t agreed_ = 0;  // ops
    double worst_ = 0;     // of those, as a share of the tolerance
};

}  // namespace vkserve::selftest
