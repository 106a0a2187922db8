#pragma once

// What a model's files say about its use for embeddings, for pictures and for filling in the middle.

#include <optional>
#include <vector>

#include "engine/models/model.h"
#include "engine/schedule/request.h"

namespace vkserve::api {

struct InfillTokens {
    std::optional<Token> prefix;  // these three come before the parts that they name
    std::optional<Token> suffix;
    std::optional<Token> middle;
    std::optional<Token> repository;  // before its name
    std::optional<Token> file;        // before each file's name
    std::optional<Token> padding;

    /// Those of the last three that there are. Each shows that the gap is filled.
    [[nodiscard]] std::vector<Token> ends_of_gap() const;
};

/// By the ids in a GGUF file, or else by the customary spellings.
InfillTokens find_infill_tokens(const models::Model& model);

/// The vocabulary with which to encode prompts. Fails if it does not suit the model's projector.
Vocabulary prompt_vocabulary(const models::Model& model);

/// Fails unless the model can rerank.
void require_ranker(const models::Model& model);

/// `asked`, or else what a GGUF file or an encoder's folder declares, or else Pooling::kNone. Fails if the model's
/// embeddings would be wrong.
Pooling choose_pooling(const models::Model& model, std::optional<Pooling> asked);

}  // namespace vkserve::api
