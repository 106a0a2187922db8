#pragma once

// The forward pass of every image encoder, as tasks that are each a short list of ops.

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "engine/models/forward.h"
#include "engine/models/image_batch.h"

namespace vkserve::models {

struct ImageWorkspace {
    struct SpanInputs {
        ops::Region cells, viewpoints, runs;
    };

    // As in ImageBatch.
    ops::Region coordinates, corners, corner_shares;
    std::array<SpanInputs, 2> spans;
    ops::Region page_list;  // u32 [pages]: counts up
    // For all the rows of a batch.
    ops::Region residual, queries, keys, values;
    // For those of a block.
    ops::Region pixels;               // [groups] as cut_group() has them
    ops::Region narrow;               // [rows][width]
    std::array<ops::Region, 2> wide;  // for any product's input or result
    ops::Region merged;               // [groups][output_width()]
};

/// `allocate` takes bytes.
ImageWorkspace make_image_workspace(const Projector& projector, const ImageLimits& limits,
                                    const std::function<ops::Region(uint64_t)>& allocate);

/// One phase of the pass, on one block of rows.
struct ImageTask {
    enum class Kind : uint8_t {
        kEmbed,   // from ImageWorkspace::pixels
        kCache,   // a layer's queries, keys and values
        kAttend,  // needs those of all the blocks
        kFeedForward,
        kMerge,  // into ImageWorkspace::merged
    };

    Kind kind;
    uint32_t index;  // of the layer, or of the merger
    uint32_t block;
};

/// In an order in which they can run.
std::vector<ImageTask> image_tasks(const Projector& projector, const ImageBatch& batch);

/// Of `weights`, it uses the matrices, the vectors and the first frequencies.
std::vector<ops::Op> image_ops(const Projector& projector, const LoadedPart& weights, const ImageWorkspace& work,
                               const ImageBatch& batch, ImageTask task);

}  // namespace vkserve::models
