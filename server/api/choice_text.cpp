#include "server/api/choice_text.h"

#include <algorithm>
#include <utility>

namespace vkserve::api {
namespace {

using Kind = TurnPart::Kind;

/// Neighbours are joined, so that a delta's logprobs belong to one stretch of content.
void add_content(const std::string& text, Delta& delta) {
    if (text.empty()) return;
    if (delta.parts.empty() || delta.parts.back().kind != Kind::kContent) delta.parts.push_back({Kind::kContent, {}});
    delta.parts.back().text += text;
}

}  // namespace

void ChoiceText::add(std::string_view bytes, bool is_control, Delta& delta) {
    if (!parser_) {
        delta.text += is_control ? text_.add_control(bytes) : text_.add(bytes);
        return;
    }
    ++unsettled_tokens_;
    parse(is_control ? for_parser_.finish() : for_parser_.add(bytes));
    if (is_control) parser_->add_control(bytes, parsed_);
    pass_on_parts(delta);
}

void ChoiceText::finish(Delta& delta) {
    if (!parser_) {
        delta.text += text_.finish();
    } else if (!stopped()) {
        parse(for_parser_.finish());
        parser_->finish(parsed_);
        pass_on_parts(delta);
        add_content(text_.finish(), delta);
    }
    delta.stop_string = text_.stop_string();
}

void ChoiceText::parse(const std::string& text) {
    if (!text.empty()) parser_->add_text(text, parsed_);
}

void ChoiceText::pass_on_parts(Delta& delta) {
    if (parsed_.empty()) return;
    if (std::ranges::count(parsed_, Kind::kReasoning, &TurnPart::kind) > 0) reasoning_tokens_ += unsettled_tokens_;
    unsettled_tokens_ = 0;
    for (TurnPart& part : parsed_) {
        if (part.kind == Kind::kCall) add_content(text_.finish(), delta);
        if (stopped()) break;
        if (part.kind == Kind::kContent) {
            add_content(text_.add(part.text), delta);
        } else {
            delta.parts.push_back(std::move(part));
        }
    }
    parsed_.clear();
}

}  // namespace vkserve::api
