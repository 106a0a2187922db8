#include <utility>

#include "engine/grammar/schema.h"
#include "server/chat/arguments/arguments.h"

namespace vkserve::chat {
namespace {

class BareReader final : public ArgumentReader {
public:
    explicit BareReader(const std::string& quote) : quote_(quote) {
        // A key may hold a colon, as in xml:lang, so it ends only at one that a value follows.
        for (const char first : std::string_view("{[- 0123456789")) key_ends_.push_back({':', first});
        for (const char* word : {"true", "false", "null", "True", "False", "None"}) {
            key_ends_.push_back(std::string(":") + word);
        }
        key_ends_.insert(key_ends_.end(), {":" + quote, "}"});
    }

    bool read(Pending& input, std::string& json) override {
        while (!input.empty() && state_ != State::kOver && step(input, json)) continue;
        return state_ == State::kOver;
    }

private:
    enum class State : uint8_t { kBeforeKey, kKey, kValue, kString, kOver };

    bool step(Pending& input, std::string& json) {
        if (state_ == State::kKey) return in_key(input, json);
        if (state_ == State::kString) return in_string(input, json);
        input.skip_space();
        const Match quote = match_exactly(input.view(), quote_);
        if (input.empty() || input.must_wait(quote)) return false;
        const char c = input.view().front();
        if (open_.empty() && c != '{') {
            json += "{}";
            state_ = State::kOver;
        } else if (quote.size) {
            input.take(*quote.size);
            json += '"';
            state_ = State::kString;
        } else if (is_control_symbol(c) || (c == '<' && state_ == State::kValue)) {
            state_ = State::kOver;
        } else if (state_ == State::kBeforeKey && c != '}') {
            json += '"';
            state_ = State::kKey;
        } else {
            return in_value(input, json);
        }
        return true;
    }

    bool in_key(Pending& input, std::string& json) {
        const auto [text, marker_size] = input.take_until(key_ends_);
        append_escaped(json, text);
        if (marker_size == 0) return false;
        json += '"';
        state_ = State::kValue;
        return true;
    }

    bool in_string(Pending& input, std::string& json) {
        const auto [text, marker_size] = input.take_until(quote_);
        append_escaped(json, text);
        if (marker_size == 0) return false;
        input.take(marker_size);
        json += '"';
        state_ = State::kValue;
        return true;
    }

    /// Punctuation, numbers and words.
    bool in_value(Pending& input, std::string& json) {
        const Match word = match_phrase(input.view(), {"True", "False", "None"});
        if (input.must_wait(word)) return false;
        const std::string_view piece = word.size ? input.take(*word.size) : input.take_character();
        json += json_word(piece);
        const char c = piece.front();
        if (c == '{' || c == '[') open_ += c;
        if (c == '}' || c == ']') open_.pop_back();
        if (open_.empty()) {
            state_ = State::kOver;
        } else {
            state_ = open_.back() == '{' && (c == '{' || c == ',') ? State::kBeforeKey : State::kValue;
        }
        return true;
    }

    const std::string& quote_;
    std::vector<std::string> key_ends_;
    std::string open_;  // the brackets that are not yet closed
    State state_ = State::kValue;
};

class BareStyle final : public ArgumentStyle {
public:
    explicit BareStyle(std::string quote) : quote_(std::move(quote)) {}

    grammar::Node add_grammar(grammar::Builder& builder, const Markers& markers, const Json& parameters,
                              std::vector<std::string>& loosened) const override {
        const grammar::Node quote = markers.exactly(builder, quote_);
        const grammar::Notation notation{.strings = grammar::RawStrings{quote, quote, plain_markers({quote_})},
                                         .bare_keys = true,
                                         .compact = true,
                                         .sorted_keys = true};
        return grammar::add_schema(builder, parameters, {.notation = notation, .loosened = &loosened});
    }

    [[nodiscard]] std::unique_ptr<ArgumentReader> reader(const Json& /*parameters*/) const override {
        return std::make_unique<BareReader>(quote_);
    }

private:
    std::string quote_;
};

}  // namespace

std::shared_ptr<const ArgumentStyle> bare_arguments(std::string quote) {
    return std::make_shared<BareStyle>(std::move(quote));
}

}  // namespace vkserve::chat
