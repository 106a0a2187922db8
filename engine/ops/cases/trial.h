#pragma once

#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/cases.h"
#include "engine/ops/cases/random.h"

namespace vkserve::ops {

/// For ops that may narrow their operands to 16 bits, which costs about 1e-7 in squared error.
inline constexpr double kNarrowedTolerance = 1e-5;
/// For ops in single precision throughout.
inline constexpr double kSingleTolerance = 1e-10;

/// NaN as a half, and twice over NaN as a float.
inline constexpr uint16_t kPoison = 0x7FC0;

/// One op's run on one executor, with its guarded buffers.
class Trial {
public:
    explicit Trial(Executor& executor) : executor_(executor) {}

    /// A buffer that the op must not change.
    template <typename T>
    Region input(const std::vector<T>& values) {
        return values.empty() ? Region{} : add(std::as_bytes(std::span(values)), false);
    }

    /// A result that starts from `values`. Results are numbered in the order of these calls.
    template <typename T>
    Region updated(const std::vector<T>& values) {
        return add(std::as_bytes(std::span(values)), true);
    }

    /// A result that starts poisoned.
    template <typename T = float>
    Region output(size_t count) {
        return updated(std::vector<uint16_t>(count * sizeof(T) / sizeof(kPoison), kPoison));
    }

    Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::vector<std::byte> data);

    /// Returns CaseResult::problem. Each run starts from the buffers' first content.
    std::string run(Op op);

    /// Of the buffers and the matrices.
    [[nodiscard]] uint64_t bytes() const;

    template <typename T = float>
    [[nodiscard]] std::vector<T> result(size_t index = 0) const {
        const std::span<const std::byte> bytes = result_bytes(index);
        std::vector<T> values(bytes.size() / sizeof(T));
        std::memcpy(values.data(), bytes.data(), bytes.size());
        return values;
    }

private:
    struct Buffer {
        Region region;  // with the guards, like the two copies
        bool is_result;
        std::vector<std::byte> before;
        std::vector<std::byte> after;
    };

    Region add(std::span<const std::byte> content, bool is_result);
    [[nodiscard]] std::span<const std::byte> result_bytes(size_t index) const;

    Executor& executor_;
    std::vector<Buffer> buffers_;
    std::vector<size_t> results_;  // indices of buffers
    std::vector<std::vector<std::byte>> matrices_;
};

Case make_case(std::string op, std::string name, double tolerance, Setup setup, Measure measure);

/// The largest, over the rows, of the squared error divided by the expected row's squared length.
/// Where NaN is expected, NaN must be found.
double worst_row_error(std::span<const float> actual, std::span<const float> expected, size_t width);

/// Of the log probabilities; infinite if the tokens differ.
double logprob_error(const Logprobs& found, const Logprobs& wanted);

/// worst_row_error() of the first result.
Measure by_rows(size_t width);

}  // namespace vkserve::ops
