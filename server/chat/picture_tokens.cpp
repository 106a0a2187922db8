#include "server/chat/picture_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/base/error.h"

namespace vkserve {
namespace {

struct PictureMarkers {
    std::string_view placeholder;
    std::string_view opening;
    std::string_view closing;
    std::string_view filler;  // a tile's embeddings replace it, so a vocabulary may lack it
};

PictureMarkers markers_of(images::Family family) {
    if (family == images::Family::kGemma) {
        return {"<start_of_image>", "<start_of_image>", "<end_of_image>", "<image_soft_token>"};
    }
    if (family == images::Family::kSmolVlm) {
        return {"<image>", "<fake_token_around_image>", "<fake_token_around_image>", "<image>"};
    }
    return {"<|vision_start|><|image_pad|><|vision_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"};
}

/// The text before each of a picture's tiles, and then that after the last.
std::vector<std::string> text_around_tiles(const images::Layout& layout, images::Family family) {
    const std::string opening(markers_of(family).opening);
    const std::string closing(markers_of(family).closing);
    if (family == images::Family::kGemma) return {"\n\n" + opening, closing + "\n\n"};
    if (family == images::Family::kQwen) return {opening, closing};

    std::vector<std::string> texts;
    for (uint32_t row = 0; row < layout.grid_rows; ++row) {
        for (uint32_t column = 0; column < layout.grid_columns; ++column) {
            const char* end_of_row = row > 0 && column == 0 ? "\n" : "";
            texts.push_back(fmt::format("{}{}<row_{}_col_{}>", end_of_row, opening, row + 1, column + 1));
        }
    }
    texts.push_back(fmt::format("{}{}<global-img>", texts.empty() ? "" : "\n\n", opening));
    texts.push_back(closing);
    return texts;
}

/// Encodes all the text between two tiles as one, since a picture's line breaks merge with those beside it.
class TiledPromptWriter {
public:
    TiledPromptWriter(const ChatPrompt& prompt, const PictureMarkers& markers, const Tokenizer& tokenizer)
        : prompt_(prompt), tokenizer_(tokenizer) {
        const std::vector<Token> filler = tokenizer.encode(markers.filler, {.parse_special = true});
        filler_ = filler.size() == 1 ? filler[0] : tokenizer.encode(markers.opening, {.parse_special = true}).at(0);
    }

    void add_prompt_text(size_t begin, size_t end) {
        for (; next_range_ < prompt_.from_request.size(); ++next_range_) {
            const ByteRange range = prompt_.from_request[next_range_];
            if (range.end > end) break;
            from_request_.push_back({range.begin - begin + text_.size(), range.end - begin + text_.size()});
        }
        text_.append(prompt_.text, begin, end - begin);
    }

    void add_own_text(std::string_view text) { text_ += text; }

    /// The tile's last token stays text for now, so that what follows is not encoded as the start of a prompt.
    void add_tile(uint32_t tokens) {
        encode_text();
        written_.tile_positions.push_back(static_cast<uint32_t>(written_.tokens.size()));
        written_.tokens.insert(written_.tokens.end(), tokens - 1, filler_);
        text_ = tokenizer_.bytes(filler_);
    }

    PromptTokens finish() && {
        encode_text();
        return std::move(written_);
    }

private:
    void encode_text() {
        const std::vector<Token> tokens = tokenizer_.encode_prompt(text_, from_request_, written_.tokens.empty());
        written_.tokens.insert(written_.tokens.end(), tokens.begin(), tokens.end());
        from_request_.clear();
    }

    const ChatPrompt& prompt_;
    const Tokenizer& tokenizer_;
    Token filler_ = 0;
    size_t next_range_ = 0;  // of the prompt; none reaches into a placeholder
    std::string text_;       // since the last tile
    std::vector<ByteRange> from_request_;
    PromptTokens written_;
};

}  // namespace

std::string_view picture_placeholder(images::Family family) { return markers_of(family).placeholder; }

Vocabulary with_picture_markers(Vocabulary vocabulary, images::Family family) {
    const PictureMarkers markers = markers_of(family);
    for (const std::string_view marker : std::array{markers.opening, markers.closing, markers.filler}) {
        const auto piece = std::ranges::find(vocabulary.pieces, marker, &Piece::text);
        if (piece != vocabulary.pieces.end()) {
            piece->type = TokenType::kControl;
        } else if (marker != markers.filler) {
            fail("{}: the vocabulary lacks {}, so the projector belongs to another model", vocabulary.source, marker);
        }
    }
    return vocabulary;
}

PromptTokens encode_with_pictures(const ChatPrompt& prompt, std::span<const images::Layout> layouts,
                                  const images::Recipe& recipe, const Tokenizer& tokenizer) {
    TiledPromptWriter writer(prompt, markers_of(recipe.family), tokenizer);
    size_t written = 0;
    for (const auto& [picture, placeholder] : prompt.pictures) {
        writer.add_prompt_text(written, placeholder.begin);
        written = placeholder.end;
        const images::Layout& layout = layouts[picture];
        const std::vector<std::string> texts = text_around_tiles(layout, recipe.family);
        for (const std::string& text : texts) {
            writer.add_own_text(text);
            if (&text != &texts.back()) writer.add_tile(layout.tile_tokens(recipe));
        }
    }
    writer.add_prompt_text(written, prompt.text.size());
    return std::move(writer).finish();
}

}  // namespace vkserve
