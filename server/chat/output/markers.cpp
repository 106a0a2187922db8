#include "server/chat/output/markers.h"

#include <algorithm>
#include <stdexcept>

namespace vkserve::chat {

using grammar::Node;

std::string Markers::add(std::string_view spelling) {
    if (tokenizer_ != nullptr && !symbol_of(spelling)) {
        const std::vector<Token> tokens = tokenizer_->encode(spelling, {.parse_special = true});
        if (tokens.size() == 1 && tokenizer_->is_control(tokens[0])) controls_.push_back(tokens[0]);
        if (kFirstControlSymbol + controls_.size() > 256) throw std::logic_error("a format has too many markers");
    }
    const std::optional<char> symbol = symbol_of(spelling);
    return symbol ? std::string(1, *symbol) : std::string(spelling);
}

std::optional<char> Markers::symbol_of(std::string_view spelling) const {
    for (size_t i = 0; i < controls_.size(); ++i) {
        if (tokenizer_->bytes(controls_[i]) == spelling) return static_cast<char>(kFirstControlSymbol + i);
    }
    return std::nullopt;
}

Token Markers::token_of(char symbol) const {
    return controls_.at(static_cast<unsigned char>(symbol) - kFirstControlSymbol);
}

std::string Markers::spell(std::string_view symbols) const {
    std::string text;
    for (const char& symbol : symbols) {
        text += is_control_symbol(symbol) ? tokenizer_->bytes(token_of(symbol)) : std::string_view(&symbol, 1);
    }
    return text;
}

Node Markers::exactly(grammar::Builder& builder, std::string_view symbols) const {
    std::vector<Node> parts;
    while (!symbols.empty()) {
        const auto text = static_cast<size_t>(std::ranges::find_if(symbols, is_control_symbol) - symbols.begin());
        if (text > 0) {
            parts.push_back(builder.literal(symbols.substr(0, text)));
        } else if (const Token token = token_of(symbols.front()); !tokenizer_->ends_generation(token)) {
            parts.push_back(builder.token(token));
        }
        symbols.remove_prefix(std::max<size_t>(text, 1));
    }
    return builder.sequence(parts);
}

Node Markers::phrase(grammar::Builder& builder, const Phrase& ways) const {
    std::vector<Node> alternatives;
    for (std::string_view rest : ways) {
        std::vector<Node> parts;
        while (!rest.empty()) {
            size_t size = 1;
            if (rest.front() == '*') {
                parts.push_back(
                    builder.repeat(builder.character({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}}), 1, kMaxIdBytes));
            } else if (rest.front() == ' ' || rest.front() == '\n') {
                parts.push_back(builder.optional(builder.literal(rest.substr(0, 1))));
            } else {
                size = std::min(rest.find_first_of("* \n"), rest.size());
                parts.push_back(exactly(builder, rest.substr(0, size)));
            }
            rest.remove_prefix(size);
        }
        alternatives.push_back(builder.sequence(parts));
    }
    return builder.choice(alternatives);
}

std::vector<std::string> plain_markers(std::vector<std::string> markers) {
    std::erase_if(markers, [](const std::string& marker) { return std::ranges::any_of(marker, is_control_symbol); });
    return markers;
}

}  // namespace vkserve::chat
