#pragma once

#include <memory>

#include "engine/base/constraint.h"
#include "engine/grammar/builder.h"
#include "engine/text/tokenizer.h"

namespace vkserve::grammar {

/// A vocabulary, arranged for finding the tokens that a grammar allows. Any number of threads may use one at once.
class TokenIndex {
public:
    /// The tokenizer must outlive the index, and the index all that it gives.
    explicit TokenIndex(const Tokenizer& tokenizer);
    ~TokenIndex();

    /// Holds sequences to a grammar. The tokenizer's end tokens are allowed wherever the grammar may end.
    [[nodiscard]] ConstraintMaker constrain(std::shared_ptr<const Grammar> grammar) const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace vkserve::grammar
