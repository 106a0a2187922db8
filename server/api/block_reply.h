#pragma once

// Both the Responses and the Messages API give an answer as a row of blocks, of which one at a time is open.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/reply.h"
#include "server/api/restate.h"

namespace vkserve::api {

/// A stretch of content, a stretch of reasoning, or one tool call.
struct Block {
    using Kind = TurnPart::Kind;

    Kind kind;         // never kArguments
    std::string name;  // a call's function
    std::string text;  // so far; a call's arguments
};

/// Cuts an answer with one choice into blocks, for a subclass to write out. A whole reply takes the same way as a
/// streamed one, with its events left out.
class BlockReply : public Reply {
public:
    BlockReply(const Call& call, const Restated& request);

protected:
    /// Comes with the first token, when the answer's usage knows the cached part of the prompt.
    virtual void begin() = 0;
    virtual void open(const Block& block) = 0;

    /// `block` already ends with `text`. If the request asks for logprobs, `scored` has the tokens of `text`; at the
    /// start of a block it may have others around them.
    virtual void grow(const Block& block, std::string_view text, std::span<const ScoredToken> scored) = 0;
    virtual void close(const Block& block, bool cut_off) = 0;

    /// Returns the body of a whole reply.
    virtual std::string end(const Delta& last) = 0;

    [[nodiscard]] bool begun() const { return begun_; }

    /// In a stream, sends an event whose data has this "type" and then the members of the JSON object `rest`.
    void emit(std::string_view type, std::string_view rest);

private:
    std::string write_whole(std::vector<Delta> choices) final;
    void write_events(Delta delta, bool is_last) final;

    /// Returns what end() does if the delta is the last.
    std::string take(const Delta& delta);
    void take(const TurnPart& part);

    bool begun_ = false;
    std::optional<Block> block_;       // the open one
    std::vector<ScoredToken> scored_;  // those whose text has not come yet
};

}  // namespace vkserve::api
