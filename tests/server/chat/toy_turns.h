#pragma once

// What the driver and the fuzzer of turns share.

#include <fmt/format.h>

#include <string>
#include <vector>

#include "engine/text/tokenizer.h"
#include "server/chat/turn.h"

namespace vkserve {

/// Token 0 is EOS, and the 256 after it are the bytes.
inline Tokenizer toy_tokenizer(const std::vector<std::string>& controls, const std::vector<std::string>& words) {
    Vocabulary vocabulary{.source = "toy", .kind = TokenizerKind::kSentencePiece, .eos = 0};
    vocabulary.pieces.push_back({"</s>", TokenType::kControl});
    for (int byte = 0; byte < 256; ++byte) {
        vocabulary.pieces.push_back({fmt::format("<0x{:02X}>", byte), TokenType::kByte});
    }
    vocabulary.pieces.push_back({"\u2581"});
    for (const std::string& control : controls) vocabulary.pieces.push_back({control, TokenType::kControl});
    for (const std::string& word : words) vocabulary.pieces.push_back({word, TokenType::kUserDefined});
    return Tokenizer(std::move(vocabulary));
}

/// What parts add up to.
struct TurnSum {
    struct Call {
        std::string name;
        std::string arguments;

        bool operator==(const Call&) const = default;
    };

    std::string content;
    std::string reasoning;
    std::vector<Call> calls;

    bool operator==(const TurnSum&) const = default;

    explicit TurnSum(const std::vector<TurnPart>& parts) {
        for (const auto& [kind, text] : parts) {
            if (kind == TurnPart::Kind::kContent) content += text;
            if (kind == TurnPart::Kind::kReasoning) reasoning += text;
            if (kind == TurnPart::Kind::kCall) calls.push_back({text, {}});
            if (kind == TurnPart::Kind::kArguments) calls.at(calls.size() - 1).arguments += text;
        }
    }
};

}  // namespace vkserve
