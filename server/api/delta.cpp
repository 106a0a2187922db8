#include "server/api/delta.h"

#include <utility>

namespace vkserve::api {

void Delta::append(Delta next) {
    choice = next.choice;
    for (TurnPart& part : next.parts) {
        if (!parts.empty() && parts.back().kind == part.kind && part.kind != TurnPart::Kind::kCall) {
            parts.back().text += part.text;
        } else {
            parts.push_back(std::move(part));
        }
    }
    scored.insert(scored.end(), next.scored.begin(), next.scored.end());
    finish = next.finish;
    stop_string = std::move(next.stop_string);
    text += next.text;
    tokens.insert(tokens.end(), next.tokens.begin(), next.tokens.end());
    usage = next.usage;
    if (next.prompt_logprobs) prompt_logprobs = std::move(next.prompt_logprobs);
}

}  // namespace vkserve::api
