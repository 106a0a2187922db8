#pragma once

// What each family's GGUF metadata adds to the description of a plain transformer, and what it takes for granted.

#include "engine/models/description.h"

namespace vkserve::models {

void refine_gemma3(const GgufSettings& settings, Description& description);
void refine_gemma4(const GgufSettings& settings, Description& description);
void refine_gpt_oss(const GgufSettings& settings, Description& description);
void refine_mistral3(const GgufSettings& settings, Description& description);
void refine_phi3(const GgufSettings& settings, Description& description);
void refine_qwen2vl(const GgufSettings& settings, Description& description);
void refine_qwen3vl(const GgufSettings& settings, Description& description);
void refine_qwen35(const GgufSettings& settings, Description& description);
void refine_smollm3(const GgufSettings& settings, Description& description);

}  // namespace vkserve::models
