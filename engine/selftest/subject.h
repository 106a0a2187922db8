#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/ops/executor.h"

namespace vkserve::selftest {

/// One way in which a device can run an op.
struct Variant {
    std::string rung;                  // the lowest that gives the op these kernels
    std::vector<std::string> kernels;  // as kernels_of() gives them
};

struct Fact {
    std::string name;
    std::string value;
};

/// The device under test.
class Subject {
public:
    virtual ~Subject() = default;

    /// What a report of a driver's bug needs.
    [[nodiscard]] virtual std::vector<Fact> describe() const = 0;
    /// The rungs that failed the test at load, each with the reason. They are not run.
    [[nodiscard]] virtual std::vector<Fact> rejected() const { return {}; }

    virtual ops::Executor& executor() = 0;

    /// One variant for each distinct set of kernels that the rungs give the op.
    virtual std::vector<Variant> plan(const ops::Op& op) = 0;
    /// Builds the kernels of all plans so far, on all cores. One that cannot be built fails when it is run.
    virtual void build_planned() {}
    /// Makes the executor run `op` as this variant, on scratch memory that is full of NaN.
    virtual void select(const ops::Op& /*op*/, const Variant& /*variant*/) {}

    /// False once the device is lost.
    virtual bool works() { return true; }
    /// Frees all that was allocated or loaded, and may replace the executor.
    virtual void release_memory() = 0;
};

/// Opens the device, and again after it has failed.
using Opener = std::function<std::unique_ptr<Subject>()>;

/// Tries the device's rungs afresh, once: every subject that it opens has the same ones.
Opener gpu_opener(const std::string& name, const std::string& profile, bool deterministic);
Opener cpu_opener(uint32_t threads, bool deterministic);

/// The shader, the format and the specialization constants of each kernel that a GPU runs for the op:
/// "matmul/baseline Q4_K [128, 768, 1, 0, 8]". Another executor gives its own name.
std::vector<std::string> kernels_of(ops::Executor& executor, const ops::Op& op);

}  // namespace vkserve::selftest
