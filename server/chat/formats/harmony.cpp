// A turn of gpt-oss is a row of messages, each with a header. The prompt ends with the first <|start|>assistant.
//   <|channel|>analysis<|message|>reasoning<|end|>
//   <|start|>assistant<|channel|>commentary<|message|>a preamble<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}<|call|>
// The recipient may also come before the channel. An answer has the channel `final`, and ends with <|return|>.

#include <algorithm>
#include <utility>

#include "server/chat/formats/format.h"
#include "server/chat/output/parser.h"

namespace vkserve::chat {
namespace {

using grammar::Builder;
using grammar::Node;

constexpr std::string_view kRecipient = " to=functions.";
constexpr size_t kMaxHeaderBytes = 1024;
constexpr int kMaxHeaderSpaces = 5;

struct Symbols {
    explicit Symbols(Markers& markers)
        : start(markers.add("<|start|>")),
          channel(markers.add("<|channel|>")),
          constrain(markers.add("<|constrain|>")),
          message(markers.add("<|message|>")),
          end(markers.add("<|end|>")),
          call(markers.add("<|call|>")),
          ends{end, call, markers.add("<|return|>")} {}

    static Symbols of(const Format& format) {
        Markers markers = format.markers;
        return Symbols(markers);
    }

    std::string start, channel, constrain, message, end, call;
    std::vector<std::string> ends;
};

Node add_call(Builder& builder, const Plan& plan, const SchemaNodes& schemas, const Symbols& symbols) {
    const auto exactly = [&](const std::string& text) { return plan.format->markers.exactly(builder, text); };
    const Node channel = builder.sequence(
        {exactly(symbols.channel), builder.choice({builder.literal("commentary"), builder.literal("analysis")})});
    const Node header_end =
        plan.format->markers.phrase(builder, {symbols.message, " " + symbols.constrain + "json" + symbols.message});
    const Node typed_end = builder.choice({header_end, exactly(" json" + symbols.message)});
    std::vector<Node> channel_first;
    std::vector<Node> channel_last;
    for (size_t i = 0; i < plan.tools.size(); ++i) {
        const Node name = builder.literal(plan.tools[i].name);
        channel_first.push_back(builder.sequence({name, typed_end, schemas.arguments[i]}));
        channel_last.push_back(builder.sequence({name, channel, typed_end, schemas.arguments[i]}));
    }
    const Node recipient = builder.literal(kRecipient);
    return builder.sequence({builder.choice({builder.sequence({channel, recipient, builder.choice(channel_first)}),
                                             builder.sequence({recipient, builder.choice(channel_last)})}),
                             exactly(symbols.call)});
}

Node harmony_grammar(Builder& builder, const Plan& plan, const SchemaNodes& schemas) {
    const Markers& markers = plan.format->markers;
    const Symbols symbols = Symbols::of(*plan.format);
    const Node text = builder.text_without(plain_markers(symbols.ends));
    const Node answer = schemas.answer.value_or(text);
    const Node next_message = markers.exactly(builder, symbols.end + symbols.start + "assistant");
    const auto optional_message = [&](const char* channel) {
        const Node header = markers.exactly(builder, symbols.channel + channel + symbols.message);
        return builder.optional(builder.sequence({header, text, next_message}));
    };

    if (plan.start == Start::kInContent) {
        if (plan.choice != ToolChoice::kRequired) return answer;
        return builder.sequence({next_message, add_call(builder, plan, schemas, symbols)});
    }
    std::vector<Node> last;
    if (plan.may_call()) last.push_back(add_call(builder, plan, schemas, symbols));
    if (plan.choice != ToolChoice::kRequired) {
        const std::string final = symbols.channel + "final";
        const Phrase header{final + symbols.message, final + " " + symbols.constrain + "*" + symbols.message};
        last.push_back(builder.sequence({markers.phrase(builder, header), answer}));
    }
    std::vector<Node> parts{optional_message("analysis")};
    if (plan.may_talk() && plan.may_call()) parts.push_back(optional_message("commentary"));
    parts.push_back(builder.choice(last));
    return builder.sequence(parts);
}

class HarmonyParser final : public Parser {
public:
    explicit HarmonyParser(std::shared_ptr<const Plan> turn)
        : Parser(std::move(turn)), symbols_(Symbols::of(format())) {
        if (plan().start == Start::kInContent) state_ = State::kContent;
    }

    [[nodiscard]] bool is_reasoning() const override { return state_ == State::kReasoning; }

private:
    enum class State : uint8_t { kBetweenMessages, kHeader, kReasoning, kContent, kArguments };

    bool step() override {
        if (input().empty()) return false;
        switch (state_) {
            case State::kBetweenMessages:
                return between_messages();
            case State::kHeader:
                return in_header();
            case State::kArguments:
                return read_arguments() && go(State::kContent);
            default:
                return in_text();
        }
    }

    bool go(State next) {
        state_ = next;
        return true;
    }

    bool between_messages() {
        const Match match = match_phrase(input().view(), {symbols_.start, symbols_.channel, " to="});
        if (input().must_wait(match)) return false;
        return go(match.size || (match.open && !plan().may_talk()) ? State::kHeader : State::kContent);
    }

    /// A header that is cut off is dropped, but more words than a header has are content.
    bool in_header() {
        const std::string_view front = input().view().substr(0, kMaxHeaderBytes);
        const size_t size = front.find(symbols_.message);
        if (std::ranges::count(front.substr(0, size), ' ') > kMaxHeaderSpaces) return go(State::kContent);
        if (size == std::string_view::npos) return front.size() == kMaxHeaderBytes && go(State::kContent);
        const std::string_view header = input().take(size);
        input().take(symbols_.message.size());
        if (const Tool* tool = recipient(header)) {
            begin_call(*tool);
            return go(State::kArguments);
        }
        if (header.find(symbols_.channel + "analysis") == std::string_view::npos) return go(State::kContent);
        // Clients know these tags, and the template refuses content with its own.
        output().open_reasoning("<think>");
        return go(State::kReasoning);
    }

    [[nodiscard]] const Tool* recipient(std::string_view header) const {
        const size_t at = header.find(kRecipient.substr(1));
        if (at == std::string_view::npos || !plan().may_call()) return nullptr;
        header.remove_prefix(at + kRecipient.size() - 1);
        const Tool* best = nullptr;
        for (const Tool& tool : plan().tools) {
            if (!header.starts_with(tool.name)) continue;
            const std::string_view rest = header.substr(tool.name.size());
            const bool whole = rest.empty() || rest.starts_with(' ') || rest.starts_with(symbols_.channel) ||
                               rest.starts_with(symbols_.constrain);
            if (whole && (best == nullptr || tool.name.size() > best->name.size())) best = &tool;
        }
        return best;
    }

    bool in_text() {
        const auto [text, marker_size] = input().take_until(symbols_.ends);
        is_reasoning() ? output().reasoning(text) : output().content(text);
        if (marker_size == 0) return false;
        input().take(marker_size);
        if (is_reasoning()) output().close_reasoning("</think>");
        return go(State::kBetweenMessages);
    }

    Symbols symbols_;
    State state_ = State::kBetweenMessages;
};

std::unique_ptr<Parser> harmony_parser(std::shared_ptr<const Plan> plan) {
    return std::make_unique<HarmonyParser>(std::move(plan));
}

}  // namespace

Format harmony(Markers& markers) {
    const Symbols symbols(markers);
    return {.name = "Harmony",
            .reasoning = {symbols.channel + "analysis" + symbols.message, symbols.end},
            .content_opening = symbols.channel + "final" + symbols.message,
            .calls_leave_no_room_for_content = true,
            .add_grammar = harmony_grammar,
            .make_parser = harmony_parser};
}

}  // namespace vkserve::chat
