#include "server/chat/output/parser.h"

#include <algorithm>
#include <utility>

namespace vkserve::chat {

Parser::Parser(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)), output_(plan_->reasoning_format, plan_->may_call()) {}

void Parser::add_text(std::string_view text, std::vector<TurnPart>& parts) {
    std::string symbols(text);
    std::ranges::replace_if(symbols, is_control_symbol, '?');  // no text may pass for a control token, UTF-8 or not
    input_.append(symbols);
    settle(parts);
}

void Parser::add_control(std::string_view spelling, std::vector<TurnPart>& parts) {
    const std::optional<char> symbol = format().markers.symbol_of(spelling);
    if (!symbol) return;
    input_.append({&*symbol, 1});
    settle(parts);
}

void Parser::finish(std::vector<TurnPart>& parts) {
    if (arguments_) input_.take(input_.view().size());  // a part of a marker, which would spoil the arguments
    input_.end();
    settle(parts);
    if (arguments_) read_arguments();
    output_.finish();
    output_.move_into(parts);
}

void Parser::begin_call(const Tool& tool) {
    output_.call(tool.name);
    arguments_ = format().arguments->reader(*tool.parameters);
}

bool Parser::read_arguments() {
    std::string json;
    const bool over = arguments_->read(input_, json);
    std::erase_if(json, is_control_symbol);
    output_.arguments(json);
    if (over) arguments_.reset();
    return over;
}

void Parser::settle(std::vector<TurnPart>& parts) {
    while (step()) continue;
    output_.move_into(parts);
}

}  // namespace vkserve::chat
