#include "engine/files/hub_listing.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>
#include <tuple>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"

namespace vkserve::hub {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kSha1Digits = 40;

constexpr std::array kPreferredQuants{"Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16"};
constexpr std::array kPreferredProjectors{"F16", "BF16", "Q8_0", "F32"};
constexpr std::array<std::string_view, 12> kFolderFiles{"config.json",
                                                        "generation_config.json",
                                                        "tokenizer.json",
                                                        "tokenizer_config.json",
                                                        "special_tokens_map.json",
                                                        "chat_template.jinja",
                                                        "chat_template.json",
                                                        "model.safetensors.index.json",
                                                        "modules.json",
                                                        "sentence_bert_config.json",
                                                        "config_sentence_transformers.json",
                                                        "1_Pooling/config.json"};

std::string to_upper(std::string_view text) {
    std::string upper(text);
    for (char& byte : upper) byte = static_cast<char>(std::toupper(static_cast<unsigned char>(byte)));
    return upper;
}

bool is_digits(std::string_view text) { return !text.empty() && text.find_first_not_of("0123456789") == kNowhere; }

/// With its last slash; empty at the top.
std::string_view folder_part(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

std::string_view name_part(std::string_view path) { return path.substr(folder_part(path).size()); }

std::string upper_name(const File& file) { return to_upper(name_part(file.path)); }

struct Split {
    std::string_view stem;
    int parts;
};

/// Reads STEM-00001-of-00003.gguf.
std::optional<Split> parse_split(std::string_view path) {
    constexpr size_t kSuffixSize = std::string_view("-00001-of-00003.gguf").size();
    if (path.size() < kSuffixSize) return {};
    const std::string_view suffix = path.substr(path.size() - kSuffixSize);
    const std::string_view count = suffix.substr(10, 5);
    if (suffix[0] != '-' || !is_digits(suffix.substr(1, 5)) || suffix.substr(6, 4) != "-of-" || !is_digits(count)) {
        return {};
    }
    return Split{path.substr(0, path.size() - kSuffixSize), std::max(1, std::stoi(std::string(count)))};
}

bool starts_with_quant(std::string_view upper) {
    return std::ranges::any_of(std::array<std::string_view, 8>{"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"},
                               [&](std::string_view prefix) {
                                   return upper.starts_with(prefix) && is_digits(upper.substr(prefix.size(), 1));
                               });
}

/// A tag may start after a hyphen, a dot or a slash. It holds underscores itself, so only a quant starts after one.
bool tag_starts_at(std::string_view upper, size_t at) {
    if (at == 0 || std::string_view("-./").find(upper[at - 1]) != kNowhere) return true;
    return upper[at - 1] == '_' && starts_with_quant(upper.substr(at));
}

bool has_tag(std::string_view path, std::string_view tag) {
    const std::string upper = to_upper(path);
    const std::string wanted = to_upper(tag);
    for (size_t at = upper.find(wanted); at != kNowhere; at = upper.find(wanted, at + 1)) {
        if (tag_starts_at(upper, at) && upper.find_first_of("-./", at + wanted.size()) == at + wanted.size())
            return true;
    }
    return false;
}

/// The last quant that the path names, or nothing.
std::string quant_of(std::string_view path) {
    const std::string upper = to_upper(path);
    for (size_t at = upper.size(); at-- > 0;) {
        if (tag_starts_at(upper, at) && starts_with_quant(std::string_view(upper).substr(at))) {
            return upper.substr(at, upper.find_first_of("-./", at) - at);
        }
    }
    return {};
}

/// Shortest path first, so that of two files with a tag the plain one wins over a variant. Projectors, importance
/// matrices and the heads that draft several tokens, whose names begin with "mtp-", are GGUF files too, but not models.
Listing gguf_models(const Listing& listing) {
    Listing models;
    for (const File& file : listing) {
        if (!is_gguf(file) || name_part(file.path).starts_with("mtp-")) continue;
        const std::string upper = to_upper(file.path);
        const bool is_matrix = upper.find("IMATRIX") != kNowhere && quant_of(upper).empty();
        if (upper.find("MMPROJ") == kNowhere && !is_matrix) models.push_back(file);
    }
    std::ranges::stable_sort(models, {}, [](const File& file) { return file.path.size(); });
    return models;
}

const File& pick_by_quant(const Listing& models, std::string_view quant) {
    const auto find = [&](std::string_view tag) {
        return std::ranges::find_if(models, [&](const File& file) { return has_tag(file.path, tag); });
    };
    if (quant.empty() || quant == "latest") {
        for (const char* preferred : kPreferredQuants) {
            if (const auto found = find(preferred); found != models.end()) return *found;
        }
        return models.front();
    }
    if (const auto found = find(quant); found != models.end()) return *found;
    std::set<std::string> choices;
    for (const File& file : models) {
        const std::string named = quant_of(file.path);
        choices.insert(printable(named.empty() ? "--hf-file " + file.path : named));
    }
    fail("there is no quant {}; the repository has {}", printable(quant), fmt::join(choices, ", "));
}

const File& find_file(const Listing& listing, std::string_view path) {
    const auto found = std::ranges::find(listing, path, &File::path);
    if (found == listing.end()) fail("the repository has no file {}", printable(path));
    return *found;
}

Listing all_parts(const Listing& listing, const File& any_part) {
    const std::optional<Split> split = parse_split(any_part.path);
    if (!split) return {any_part};
    Listing parts;
    for (int part = 1; part <= split->parts; ++part) {
        parts.push_back(find_file(listing, fmt::format("{}-{:05}-of-{:05}.gguf", split->stem, part, split->parts)));
    }
    return parts;
}

Listing folder_files(const Listing& listing) {
    const auto is_weights = [](const File& file) {
        return file.path.ends_with(".safetensors") && file.path.find('/') == kNowhere;
    };
    // Some repositories hold the same weights twice, once as consolidated.safetensors.
    const auto is_usual = [&](const File& file) { return is_weights(file) && file.path.starts_with("model"); };
    const bool has_usual = std::ranges::any_of(listing, is_usual);
    if (std::ranges::none_of(listing, is_weights)) fail("the repository has no GGUF or safetensors model");
    for (const char* needed : {"config.json", "tokenizer.json"}) find_file(listing, needed);
    Listing files;
    std::ranges::copy_if(listing, std::back_inserter(files), [&](const File& file) {
        return std::ranges::count(kFolderFiles, file.path) > 0 || (has_usual ? is_usual(file) : is_weights(file));
    });
    return files;
}

Listing choose_unchecked(const Listing& listing, std::string_view quant, std::string_view file) {
    if (!file.empty()) {
        const File& named = find_file(listing, file);
        if (!is_gguf(named)) fail("{} is not a GGUF file", printable(file));
        return all_parts(listing, named);
    }
    const Listing models = gguf_models(listing);
    if (!models.empty()) return all_parts(listing, pick_by_quant(models, quant));
    if (!quant.empty()) fail("there is no quant {}; the repository has no GGUF model", printable(quant));
    return folder_files(listing);
}

void check_listed(const File& file) {
    if (!is_safe_path(file.path)) fail("the repository lists the unsafe path {}", printable(file.path));
    if ((file.hash.size() != kSha256Digits && file.hash.size() != kSha1Digits) ||
        file.hash.find_first_not_of("0123456789abcdef") != kNowhere) {
        fail("the hub gives no hash for {}: if the repository is gated, set HF_TOKEN", file.path);
    }
}

}  // namespace

Listing parse_listing(std::string_view json) {
    const Json entries = parse_json(json, "the list of files");
    if (!entries.is_array()) fail("the list of files is not an array");
    Listing listing;
    try {
        for (const Json& entry : entries) {
            if (entry.at("type") != "file") continue;
            const Json& stored = entry.contains("lfs") && entry["lfs"].is_object() ? entry["lfs"] : entry;
            if (!entry.at("size").is_number_unsigned()) fail("the list of files holds a size that is not a count");
            listing.push_back({entry.at("path"), entry.at("size"), stored.at("oid")});
        }
    } catch (const Json::exception& error) {
        fail("the list of files is malformed: {}", printable(error.what()));
    }
    return listing;
}

std::string dump_listing(const Listing& listing) {
    Json entries = Json::array();
    for (const File& file : listing) {
        entries.push_back({{"type", "file"}, {"path", file.path}, {"size", file.size}, {"oid", file.hash}});
    }
    return dump_json(entries, 1);
}

Listing choose_files(const Listing& listing, std::string_view quant, std::string_view file) {
    Listing chosen = choose_unchecked(listing, quant, file);
    std::ranges::for_each(chosen, check_listed);
    return chosen;
}

Listing find_projectors(const Listing& listing, const File& model) {
    if (!is_gguf(model)) return {};
    Listing projectors;
    std::ranges::copy_if(listing, std::back_inserter(projectors), [&](const File& file) {
        const std::string_view folder = folder_part(file.path);
        return is_gguf(file) && upper_name(file).find("MMPROJ") != kNowhere && file.path != model.path &&
               (folder.empty() || folder == folder_part(model.path)) && is_safe_path(file.path);
    });
    // Where a folder has several models, each one's name without its quant is in that of its projector.
    const std::string name = upper_name(model);
    const std::string stem = name.substr(0, name.rfind(quant_of(name).empty() ? "." : quant_of(name)));
    std::ranges::stable_sort(projectors, {}, [&](const File& file) {
        const std::string own_name = upper_name(file);
        const auto format =
            std::ranges::find_if(kPreferredProjectors, [&](auto tag) { return has_tag(own_name, tag); });
        return std::tuple(folder_part(file.path) != folder_part(model.path), format, own_name.find(stem) == kNowhere,
                          own_name.size());
    });
    std::ranges::for_each(projectors, check_listed);
    return projectors;
}

bool is_gguf(const File& file) { return to_upper(file.path).ends_with(".GGUF"); }

bool is_safe_path(std::string_view path) {
    const std::string framed = fmt::format("/{}/", path);
    return framed.find("//") == kNowhere && framed.find("/.") == kNowhere &&
           std::ranges::none_of(path, [](unsigned char byte) { return std::iscntrl(byte) != 0 || byte == '\\'; });
}

}  // namespace vkserve::hub
