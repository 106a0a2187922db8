#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace vkserve {

/// The pattern of GPT-2, which tokenizer.json files imply without spelling it.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A pre-tokenizer's regular expression. Any number of threads may use one at once.
class WordPattern {
public:
    /// Models publish their patterns for the Oniguruma library. Fails on syntax that could mean something else here.
    explicit WordPattern(std::string_view pattern);

    /// Cuts each of `texts`, which are valid UTF-8, before and after every match.
    [[nodiscard]] std::vector<std::string_view> cut(std::span<const std::string_view> texts) const;

private:
    std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace vkserve
