#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/models/model.h"
#include "engine/runtime/load.h"

namespace vkserve::cli {

/// A path is empty if it was not given. There is a `text` or a `base`, or both.
struct PerplexityOptions {
    std::string text;                // -f
    std::optional<uint32_t> window;  // -c; 0: the model's context
    uint32_t most_windows = 0;       // --chunks; 0: all
    uint32_t parallel = 0;           // -np; 0: one
    std::string base;                // --kl-base
    std::string new_base;            // --save-base
    bool json = false;               // --json

    // llama-perplexity's spelling, which the parser turns into `base` or `new_base`.
    std::string either_base;  // --kl-divergence-base
    bool compares = false;    // --kl-divergence
};

/// `vkserve perplexity`: prints to standard output.
void run_perplexity(const std::shared_ptr<const models::Model>& model, const runtime::LoadOptions& load,
                    const PerplexityOptions& options);

}  // namespace vkserve::cli
