#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "engine/files/gguf.h"
#include "engine/models/description.h"
#include "engine/models/open_options.h"
#include "engine/models/projector.h"

namespace vkserve::models {

/// Opens OpenOptions::projector, and sets how the language model takes its images. Fails unless the two go together.
std::shared_ptr<const Projector> open_projector(const OpenOptions& options, Description& text);

/// What sets a clip.projector_type apart.
struct ProjectorType {
    std::string_view name;
    images::Family family;
    std::array<std::string_view, 4> architectures;  // of the language models that it goes with
    uint32_t usual_merge = 2;
    uint32_t least_tokens = 0;  // of a picture, as transformers has it
    bool has_windows = false;
    bool has_positions = true;
};

/// Finds the weights of a projector that has its sizes, and as many layers as it needs.
void bind_projector(const Gguf& file, const ProjectorType& type, uint32_t text_width, Projector& projector);

}  // namespace vkserve::models
