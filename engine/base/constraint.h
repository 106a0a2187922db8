#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/base/token.h"

namespace vkserve {

/// Bit `t % 32` of word `t / 32` is set if token t may be drawn. Tokens past the last word may not. Null allows all.
using TokenMask = std::shared_ptr<const std::vector<uint32_t>>;

/// Limits the tokens of one sequence. One thread at a time uses it, and never the engine's own, so it may be slow.
/// An Error from it ends that sequence alone.
class Constraint {
public:
    virtual ~Constraint() = default;

    /// What may come next, which is at least one token.
    virtual TokenMask allowed() = 0;

    /// Moves past a token that allowed() had.
    virtual void accept(Token token) = 0;

    /// What allowed() would give after each token of a draft, were they accepted in turn. It stays where it is. The
    /// list ends before a token that it does not allow, and wherever it cannot tell; it never fails.
    virtual std::vector<TokenMask> look_ahead(std::span<const Token> /*draft*/) { return {}; }
};

/// Gives each choice of a request its own Constraint. Empty: the output is free.
using ConstraintMaker = std::function<std::unique_ptr<Constraint>()>;

}  // namespace vkserve
