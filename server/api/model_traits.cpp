#include "server/api/model_traits.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

#include "engine/files/gguf.h"

namespace vkserve::api {
namespace {

using Names = std::initializer_list<std::string_view>;

std::optional<Gguf> metadata_of(const models::Model& model) {
    if (std::filesystem::is_directory(model.path) || model.path.extension() == ".safetensors") return std::nullopt;
    return std::optional<Gguf>(std::in_place, model.path, Gguf::Scope::kMetadata);
}

}  // namespace

std::vector<Token> InfillTokens::ends_of_gap() const {
    std::vector<Token> ends;
    for (const std::optional<Token>& mark : {repository, file, padding}) {
        if (mark) ends.push_back(*mark);
    }
    return ends;
}

InfillTokens find_infill_tokens(const models::Model& model) {
    const std::optional<Gguf> file = metadata_of(model);
    const std::vector<Piece>& pieces = model.vocabulary.pieces;
    const auto find = [&](Names keys, Names spellings) -> std::optional<Token> {
        for (const std::string_view key : keys) {
            const auto id = file ? file->find<uint32_t>(fmt::format("tokenizer.ggml.{}_token_id", key)) : std::nullopt;
            if (id && *id < pieces.size()) return static_cast<Token>(*id);
        }
        const auto found = std::ranges::find_first_of(pieces, spellings, {}, &Piece::text);
        return found == pieces.end() ? std::nullopt : std::optional<Token>(found - pieces.begin());
    };
    return {
        .prefix = find({"fim_pre", "prefix"},
                       {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "▁<PRE>"}),
        .suffix =
            find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "▁<SUF>"}),
        .middle =
            find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "▁<MID>"}),
        .repository = find({"fim_rep"}, {"<|repo_name|>", "<repo_name>", "<reponame>"}),
        .file = find({"fim_sep"}, {"<|file_sep|>", "<file_sep>"}),
        .padding = find({"fim_pad"}, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"}),
    };
}

Pooling choose_pooling(const models::Model& model, std::optional<Pooling> asked) {
    const std::optional<Gguf> file = metadata_of(model);
    if (!file) return asked.value_or(Pooling::kNone);
    if (!file->find<bool>(model.architecture + ".attention.causal").value_or(true)) {
        fail("{}: embeddings from attention in both directions are not supported", file->name());
    }
    if (asked) return *asked;

    constexpr std::array kInFileOrder{Pooling::kNone, Pooling::kMean, Pooling::kFirst, Pooling::kLast};
    const uint32_t declared = file->find<uint32_t>(model.architecture + ".pooling_type").value_or(0);
    if (declared >= kInFileOrder.size()) {
        fail("{}: pooling type {} is not supported; --pooling chooses another", file->name(), declared);
    }
    return kInFileOrder[declared];
}

}  // namespace vkserve::api
