#pragma once

// Drafts that are computed: by a small model, or by the model's own prediction layer.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/schedule/runner.h"
#include "engine/schedule/stream.h"

namespace vkserve::speculate {

using schedule::Stream;
using Draft = std::vector<Token>;

/// A stream that has pages for a draft of so many tokens, at least one.
struct Order {
    Stream stream;
    uint32_t tokens = 0;
};

/// Only room() and unread() may be called while a step is in flight.
class Drafter {
public:
    virtual ~Drafter() = default;

    /// The longest draft that it could give a stream.
    virtual uint32_t room(const Stream& stream) = 0;

    /// The tokens, beside the last, that it has to read before it can draft.
    virtual uint32_t unread(const Stream& /*stream*/) { return 0; }

    /// Reads as many of those as one step holds, and returns their number.
    virtual uint32_t read(std::span<const Order> /*orders*/) { return 0; }

    /// The orders go from the longest to the shortest.
    virtual std::vector<Draft> draft(std::span<const Order> orders) = 0;
};

/// `runner` is a Runner::draft_runner().
std::unique_ptr<Drafter> make_model_drafter(Runner& runner);

/// `runner` has Limits::predicts.
std::unique_ptr<Drafter> make_layer_drafter(Runner& runner);

/// For drafters: the chunk of an order in a pass, without its sampling. The chunk of every pass but the first gets the
/// guess of the pass before as its one token.
using ChunkMaker = std::function<Chunk(uint32_t order, uint32_t pass)>;

/// Runs a pass for each token of the longest order. A guess is drawn with the request's own sampling and seed, and so
/// with the very noise that the model will draw with. Where the two agree on the chances, they agree on the token.
std::vector<Draft> run_passes(Runner& runner, std::span<const Order> orders, const ChunkMaker& make_chunk);

/// The tokens as a model with this vocabulary can take them. Those that it lacks become token 0.
std::vector<Token> known_to(uint32_t vocabulary, std::span<const Token> tokens);

}  // namespace vkserve::speculate
