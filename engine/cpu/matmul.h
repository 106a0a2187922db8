#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <vector>

#include "engine/cpu/integer_kernels.h"
#include "engine/cpu/thread_pool.h"
#include "engine/ops/ops.h"

namespace vkserve::cpu {

enum class ProductKernel : uint8_t { kFloats, kDots, kTiles };

/// The quickest for so many rows of input. If `deterministic`, the choice does not depend on them.
ProductKernel product_kernel(const Format& format, uint32_t rows, bool deterministic);

/// Runs Matmul ops: chooses a kernel for each segment, prepares the inputs that those need, and shares out the work.
class Multiplier {
public:
    Multiplier(ThreadPool& pool, bool deterministic) : pool_(pool), deterministic_(deterministic) {}

    /// Makes room for this op, and for the same with fewer rows.
    void reserve(const ops::Matmul& op);
    void compute(const ops::Matmul& op);

private:
    using Kernel = ProductKernel;

    /// How a segment is cut into tasks, each a *strip* of outputs for a *band* of rows.
    struct Cut {
        const ops::Matrix* segment;  // for a gate, the first of the two
        uint32_t first_output;       // among the op's
        Kernel kernel;
        uint32_t strip;  // outputs
        uint32_t band;   // rows
        uint32_t strips;
        uint32_t tasks;
    };

    struct Share {
        uint32_t first_output;  // in the segment
        uint32_t outputs;
        uint32_t first_row;
        uint32_t rows;
    };

    [[nodiscard]] Cut cut_of(const ops::Matmul& op, const ops::Matrix& segment, uint32_t first_output) const;
    void prepare_inputs(const ops::Matmul& op);
    void multiply_share(const ops::Matmul& op, const ops::Matrix& segment, Kernel kernel, Share share,
                        float* products) const;
    void run_task(const ops::Matmul& op, const Cut& cut, uint32_t task, uint32_t thread);

    ThreadPool& pool_;
    bool deterministic_;
    std::vector<Cut> cuts_;
    // The inputs of the current op, after its norm, as each kernel takes them.
    hwy::AlignedVector<float> floats_;
    std::vector<InputSpan> spans_;
    std::vector<InputTile> tiles_;
    hwy::AlignedVector<float> products_;  // [thread][segment of a gate][a task's]
};

}  // namespace vkserve::cpu
