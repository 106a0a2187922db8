#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace vkserve {

/// A model in a Hugging Face repository.
struct HubRequest {
    std::string model;                // OWNER/NAME or OWNER/NAME:QUANT
    std::string file;                 // a GGUF file's path in the repository; if not empty, it overrides QUANT
    std::function<bool()> cancelled;  // if set, polled at least once a second; true ends the fetch with an Error
};

/// Returns the model's place in the cache, after downloading what is missing or out of date: a GGUF file (the first
/// part of a split one) or, if the repository has no GGUF, a folder with config.json, the tokenizer and safetensors.
/// Progress goes to standard error. docs/downloads.md lists the environment variables and the cache's layout.
std::filesystem::path fetch_model(const HubRequest& request);

struct HubModel {
    std::filesystem::path model;      // as fetch_model() gives it
    std::filesystem::path projector;  // for --mmproj; empty if there is none
};

/// The same, and also the image projector (`mmproj*.gguf`) that the repository has for a GGUF model. If the hub is out
/// of reach and the cache has only the model, the projector is empty and a warning is logged.
HubModel fetch_model_and_projector(const HubRequest& request);

}  // namespace vkserve
