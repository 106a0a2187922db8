#include <utility>

#include "server/chat/formats/format.h"
#include "server/chat/output/parser.h"

namespace vkserve::chat {
namespace {

/// All of a call that comes before its arguments.
struct Head {
    Match match;
    const Tool* tool = nullptr;
};

class UsualParser final : public Parser {
public:
    explicit UsualParser(std::shared_ptr<const Plan> turn) : Parser(std::move(turn)) {
        if (plan().start == Start::kInReasoning) {
            if (!plan().opened_with.empty()) output().open_reasoning(plan().opened_with);
            state_ = &UsualParser::in_reasoning;
        } else if (plan().start == Start::kFresh && !format().reasoning.opening.empty()) {
            state_ = &UsualParser::before_reasoning;
        } else if (plan().start == Start::kAfterReasoning) {
            output().trim_next_content();
        }
    }

    [[nodiscard]] bool is_reasoning() const override { return state_ == &UsualParser::in_reasoning; }
    [[nodiscard]] bool is_past_reasoning() const override {
        return !is_reasoning() && state_ != &UsualParser::before_reasoning;
    }

private:
    using State = bool (UsualParser::*)();

    bool step() override { return !input().empty() && (this->*state_)(); }

    bool go(State next) {
        state_ = next;
        return true;
    }

    bool before_reasoning() {
        const std::string& opening = format().reasoning.opening;
        const Match match = match_phrase(input().view(), {" " + opening});
        if (input().must_wait(match)) return false;
        if (!match.size) return go(&UsualParser::before_content);
        input().take(*match.size);
        output().open_reasoning(format().markers.spell(opening));
        return go(&UsualParser::in_reasoning);
    }

    bool in_reasoning() {
        const std::string& closing = format().reasoning.closing;
        const auto [text, marker_size] = input().take_until(closing);
        output().reasoning(text);
        if (marker_size == 0) return false;
        input().take(marker_size);
        output().close_reasoning(format().markers.spell(closing));
        return go(&UsualParser::before_content);
    }

    /// Where there can be no free text, calls come at once or not at all: an answer's strings may hold any marker.
    bool before_content() {
        if (!plan().may_call()) return go(&UsualParser::in_answer);
        if (plan().may_talk()) return go(&UsualParser::in_text);
        const Head head = match_head(format().calls.first);
        if (input().must_wait(head.match)) return false;
        if (head.tool != nullptr) return call(head);
        if (head.match.open && plan().choice == ToolChoice::kRequired) return drop_cut_off_syntax();
        return go(plan().choice == ToolChoice::kRequired ? &UsualParser::in_text : &UsualParser::in_answer);
    }

    bool in_answer() {
        output().content(input().take(input().view().size()));
        return false;
    }

    bool in_text() {
        const auto [text, marker_size] = input().take_until(plan().triggers);
        output().content(text);
        if (marker_size == 0) return false;
        const Head head = match_head(format().calls.first);
        if (input().must_wait(head.match)) return false;
        if (head.tool != nullptr) return call(head);
        if (head.match.open) return drop_cut_off_syntax();
        output().content(input().take_character());
        return true;
    }

    bool in_arguments() { return read_arguments() && go(&UsualParser::after_arguments); }

    bool after_arguments() {
        input().skip_space();
        return pass(format().calls.after_arguments) && go(&UsualParser::after_call);
    }

    bool after_call() {
        input().skip_space();
        const Head head = match_head(format().calls.next);
        if (input().must_wait(head.match)) return false;
        if (head.tool != nullptr) return call(head);
        if (head.match.open) return drop_cut_off_syntax();
        output().trim_next_content();
        return pass(format().calls.closing) && go(&UsualParser::in_text);
    }

    /// Moves past the phrase if it is there. False if that is not yet known.
    bool pass(const Phrase& phrase) {
        const Match match = match_phrase(input().view(), phrase);
        if (input().must_wait(match)) return false;
        input().take(match.size.value_or(match.open ? input().view().size() : 0));
        return true;
    }

    bool drop_cut_off_syntax() {
        input().take(input().view().size());
        return false;
    }

    bool call(const Head& head) {
        input().take(*head.match.size);
        begin_call(*head.tool);
        return go(&UsualParser::in_arguments);
    }

    Head match_head(const Phrase& opening) {
        const std::string_view symbols = input().view();
        const size_t gap = *match_phrase(symbols, {" "}).size;
        const Match before = match_phrase(symbols.substr(gap), opening);
        Head head{.match = {.open = before.open}};
        if (!before.size) return head;
        const size_t name_at = gap + *before.size;
        for (const Tool& tool : plan().tools) {
            const size_t name_end = name_at + tool.name.size();
            Match match = match_exactly(symbols.substr(name_at), tool.name);
            if (match.size) match = match_phrase(symbols.substr(name_end), format().calls.after_name);
            head.match.open = head.match.open || match.open;
            if (match.size && (head.tool == nullptr || tool.name.size() > head.tool->name.size())) {
                head.match.size = name_end + *match.size;
                head.tool = &tool;
            }
        }
        return head;
    }

    State state_ = &UsualParser::before_content;
};

}  // namespace

std::unique_ptr<Parser> usual_parser(std::shared_ptr<const Plan> plan) {
    return std::make_unique<UsualParser>(std::move(plan));
}

}  // namespace vkserve::chat
