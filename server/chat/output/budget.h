#pragma once

#include <cstdint>
#include <memory>

#include "engine/base/constraint.h"
#include "engine/text/tokenizer.h"
#include "server/chat/output/plan.h"

namespace vkserve::chat {

/// Follows `inner`, but leaves the model only the closing marker once it has reasoned for `budget` tokens. The
/// tokenizer must outlive the result.
ConstraintMaker with_reasoning_budget(ConstraintMaker inner, uint32_t budget, std::shared_ptr<const Plan> plan,
                                      const Tokenizer& tokenizer);

}  // namespace vkserve::chat
