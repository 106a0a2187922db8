#include "server/api/model_traits.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

#include "engine/base/utf8.h"
#include "engine/files/gguf.h"
#include "engine/files/json_file.h"
#include "engine/files/mapped_file.h"
#include "engine/files/text_file.h"
#include "server/chat/picture_tokens.h"

namespace vkserve::api {
namespace {

using Names = std::initializer_list<std::string_view>;

std::optional<Gguf> metadata_of(const models::Model& model) {
    if (std::filesystem::is_directory(model.path) || model.path.extension() == ".safetensors") return std::nullopt;
    return std::optional<Gguf>(std::in_place, model.path, Gguf::Scope::kMetadata);
}

/// sentence-transformers lists the steps from a text to its embedding.
void refuse_further_modules(const std::filesystem::path& list) {
    if (!std::filesystem::exists(list)) return;
    const Json modules = parse_json(read_text_file(list), printable_path(list));
    for (const Json& module : modules) {
        const Json& type = json_member(module, "type");
        const std::string name = type.is_string() ? type.get<std::string>() : dump_json(type);
        if (name.ends_with(".Transformer") || name.ends_with(".Pooling") || name.ends_with(".Normalize")) continue;
        fail("{}: the module \"{}\" is not supported", printable_path(list), printable(name));
    }
}

/// Without sentence-transformers' settings, an encoder's summary of a text is in its first token.
Pooling pooling_of_folder(const std::filesystem::path& folder) {
    const std::filesystem::path path = folder / "1_Pooling" / "config.json";
    if (!std::filesystem::exists(path)) return Pooling::kFirst;
    const Json settings = read_json_file(path);
    Json modes = Json::array();
    for (const auto& [key, value] : settings.items()) {
        if (key == "pooling_mode") modes.push_back(value);
        if (key.starts_with("pooling_mode_") && value == true) modes.push_back(key.substr(key.find("mode_") + 5));
    }
    const Json mode = modes.size() == 1 ? modes.front() : modes;
    if (mode == "mean_tokens" || mode == "mean") return Pooling::kMean;
    if (mode == "cls_token" || mode == "cls") return Pooling::kFirst;
    if (mode == "lasttoken") return Pooling::kLast;
    fail("{}: the pooling {} is not supported; --pooling chooses another", printable_path(path),
         printable(dump_json(mode)));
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

Vocabulary prompt_vocabulary(const models::Model& model) {
    return model.image_recipe ? with_picture_markers(model.vocabulary, model.image_recipe->family) : model.vocabulary;
}

void require_ranker(const models::Model& model) {
    if (model.weights.ranker) return;
    fail("{}: --reranking needs a BERT model with a pooler and a classifier of one label", printable_path(model.path));
}

Pooling choose_pooling(const models::Model& model, std::optional<Pooling> asked) {
    const std::optional<Gguf> file = metadata_of(model);
    if (!file && !model.hyper.encodes) return asked.value_or(Pooling::kNone);
    if (!file) {
        const std::filesystem::path folder = is_directory(model.path) ? model.path : model.path.parent_path();
        refuse_further_modules(folder / "modules.json");
        return asked ? *asked : pooling_of_folder(folder);
    }
    if (asked) return *asked;

    constexpr std::array kInFileOrder{Pooling::kNone, Pooling::kMean, Pooling::kFirst, Pooling::kLast};
    const uint32_t declared = file->find<uint32_t>(model.architecture + ".pooling_type").value_or(0);
    if (model.weights.ranker && declared == kInFileOrder.size()) return Pooling::kFirst;  // "rank"
    if (declared >= kInFileOrder.size()) {
        fail("{}: pooling type {} is not supported; --pooling chooses another", file->name(), declared);
    }
    return kInFileOrder[declared];
}

}  // namespace vkserve::api
