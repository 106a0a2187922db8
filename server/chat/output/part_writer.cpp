#include "server/chat/output/part_writer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "server/chat/output/markers.h"

namespace vkserve::chat {

using Kind = TurnPart::Kind;

std::string PartWriter::Trimmer::pass(std::string_view symbols) {
    std::string text(symbols);
    std::erase_if(text, is_control_symbol);
    if (trims_start) text.erase(0, text.find_first_not_of(kWhiteSpace));
    if (!text.empty()) trims_start = false;
    const size_t end = holds_end ? text.find_last_not_of(kWhiteSpace) + 1 : text.size();
    if (end > 0) return std::exchange(held, text.substr(end)).append(text, 0, end);
    held += text;
    return {};
}

void PartWriter::content(std::string_view symbols) { add(Kind::kContent, content_.pass(symbols)); }

void PartWriter::open_reasoning(std::string_view tag) {
    reasoning_.trims_start = true;
    if (format_ != ReasoningFormat::kApart) content(tag);
}

void PartWriter::reasoning(std::string_view symbols) {
    if (format_ != ReasoningFormat::kInline) add(Kind::kReasoning, reasoning_.pass(symbols));
    if (format_ != ReasoningFormat::kApart) content(symbols);
}

void PartWriter::close_reasoning(std::string_view tag) {
    reasoning_.held.clear();
    if (format_ == ReasoningFormat::kApart) {
        trim_next_content();
    } else {
        content(tag);
    }
}

void PartWriter::call(std::string_view name) {
    content_.held.clear();
    parts_.push_back({Kind::kCall, std::string(name)});
}

void PartWriter::arguments(std::string_view json) { add(Kind::kArguments, json); }

void PartWriter::finish() {
    add(Kind::kReasoning, std::exchange(reasoning_.held, {}));
    add(Kind::kContent, std::exchange(content_.held, {}));
}

void PartWriter::move_into(std::vector<TurnPart>& parts) {
    std::ranges::move(parts_, std::back_inserter(parts));
    parts_.clear();
}

void PartWriter::add(Kind kind, std::string_view text) {
    if (text.empty()) return;
    if (parts_.empty() || parts_.back().kind != kind) parts_.push_back({kind, {}});
    parts_.back().text += text;
}

}  // namespace vkserve::chat
