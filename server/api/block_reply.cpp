#include "server/api/block_reply.h"

#include <fmt/format.h>

#include <utility>

#include "server/api/json_text.h"

namespace vkserve::api {

BlockReply::BlockReply(const Call& call, const Restated& request) : Reply(call.body, request.answer(call)) {}

void BlockReply::emit(std::string_view type, std::string_view rest) {
    if (streamed()) events().add_named(type, joined_objects(fmt::format(R"({{"type":"{}"}})", type), rest));
}

std::string BlockReply::write_whole(std::vector<Delta> choices) { return take(choices.front()); }

void BlockReply::write_events(Delta delta, bool /*is_last*/) { take(delta); }

std::string BlockReply::take(const Delta& delta) {
    if (!std::exchange(begun_, true)) begin();
    scored_.insert(scored_.end(), delta.scored.begin(), delta.scored.end());
    for (const TurnPart& part : delta.parts) take(part);
    if (!delta.parts.empty()) scored_.clear();
    if (!delta.finish) return "";

    if (block_) {
        const bool stopped_in_call = block_->kind == Block::Kind::kCall && !delta.stop_string.empty();
        close(*block_, delta.finish == FinishReason::kLength || stopped_in_call);
    }
    return end(delta);
}

void BlockReply::take(const TurnPart& part) {
    using Kind = Block::Kind;
    const bool is_call = part.kind == Kind::kCall;
    if (is_call || (part.kind != Kind::kArguments && (!block_ || block_->kind != part.kind))) {
        if (block_) close(*block_, false);
        block_ = Block{.kind = part.kind, .name = is_call ? part.text : ""};
        open(*block_);
        if (is_call) return;
    }
    Block& block = block_.value();
    block.text += part.text;
    grow(block, part.text, scored_);
}

}  // namespace vkserve::api
