#pragma once

// Low-rank adapters (LoRA) in GGUF files. They run beside a projection, so they lose nothing to its quantization.

#include <memory>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "engine/files/gguf.h"
#include "engine/models/derived.h"
#include "engine/models/description.h"
#include "engine/models/open_options.h"

namespace vkserve::models {

class Adapters {
public:
    /// Some rows of a tensor of the model, as a segment of a projection.
    struct Target {
        std::string tensor;
        uint32_t rows = 0;  // of the whole tensor
        RowPick pick;
    };

    Adapters() = default;
    /// Fails if one is not an adapter for this architecture.
    Adapters(std::span<const AdapterChoice> choices, const Description& description);

    /// Projection::adapter, for these segments: what all the adapters add to them, side by side in one low rank.
    std::vector<Projection> bind(std::span<const Target> targets, uint32_t columns);

    /// Lets their tensors go unused whose names start with this.
    void ignore(std::string_view start);

    void refuse_unused() const;

    /// They must outlive what bind() gave.
    [[nodiscard]] std::vector<std::shared_ptr<const TensorSet>> files() const;

private:
    struct Adapter {
        std::shared_ptr<const Gguf> file;
        float scale = 1;
        float alpha = 0;  // unless 0, the scale is also multiplied by this over the rank
    };

    StoredMatrix take(const Gguf& file, const std::string& name, uint32_t rows, uint32_t columns);

    std::vector<Adapter> adapters_;
    std::unordered_set<const FileTensor*> used_;
};

}  // namespace vkserve::models
