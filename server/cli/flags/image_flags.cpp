// The flags that give a model its image encoder.

#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {

Flags image_flags(Options& options) {
    runtime::LoadOptions& load = options.backend.load;
    return {
        {"-mm --mmproj", "LLAMA_ARG_MMPROJ", "PATH", "The model's projector, with which it takes images",
         [&load](const std::string& text) { load.weights.projector = text; }},
        {.names = "--mmproj-auto",
         .variable = "LLAMA_ARG_MMPROJ_AUTO",
         .help = "With -hf and no --mmproj, use the repository's projector; default: on",
         .read = switch_into(options.model.seeks_projector),
         .negations = "--no-mmproj-auto --no-mmproj"},
        {.names = "--mmproj-offload",
         .variable = "LLAMA_ARG_MMPROJ_OFFLOAD",
         .help = "Encode images on a GPU that has room; default: on",
         .read = switch_into(load.offloads_projector),
         .negations = "--no-mmproj-offload"},
        {"--image-min-tokens", "LLAMA_ARG_IMAGE_MIN_TOKENS", "N",
         "Fewest tokens of an image, where its size sets their number", count_into(load.weights.least_image_tokens)},
        {"--image-max-tokens", "LLAMA_ARG_IMAGE_MAX_TOKENS", "N", "Most tokens of such an image",
         count_into(load.weights.most_image_tokens)},
    };
}

}  // namespace vkserve::cli
