#include "engine/text/word_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <new>
#include <string>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve {
namespace {

std::string pcre2_message(int code) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(code, message.data(), message.size());
    return reinterpret_cast<const char*>(message.data());
}

/// The unit of syntax that `rest` starts with: an escape, a \p{property}, a (? opening, a {count}, or one byte.
std::string_view next_unit(std::string_view rest, bool in_class) {
    const auto through = [&](std::string_view ends) {
        return rest.substr(0, std::min(rest.find_first_of(ends), rest.size()) + 1);
    };
    if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) return through("}");
    if (rest.starts_with('\\')) return rest.substr(0, 2);
    if (!in_class && rest.starts_with("(?")) return through(":=!)");
    if (!in_class && rest.starts_with('{')) return through("}");
    return rest.substr(0, 1);
}

/// Whether Oniguruma and PCRE2 agree on `unit`, which `rest` follows.
bool is_portable(std::string_view unit, std::string_view rest, bool in_class) {
    if (unit.starts_with("\\p{") || unit.starts_with("\\P{")) return unit.size() <= 6;  // a category, not a script
    if (unit.starts_with('\\')) {
        return std::isalnum(static_cast<unsigned char>(unit.back())) == 0 ||
               std::string_view("dDfnrsSt").find(unit.back()) != std::string_view::npos;
    }
    if (in_class) return unit != "[" && !(unit == "&" && rest.starts_with('&'));
    if (unit.starts_with("(?")) return unit == "(?:" || unit == "(?i:" || unit == "(?=" || unit == "(?!";
    return !(unit.starts_with('{') && rest.starts_with('+'));
}

std::string to_pcre2_syntax(std::string_view pattern) {
    std::string result;
    bool in_class = false;
    for (std::string_view rest = pattern; !rest.empty();) {
        const std::string_view unit = next_unit(rest, in_class);
        rest.remove_prefix(unit.size());
        if (!is_portable(unit, rest, in_class)) {
            fail("the use of {} in the pre-tokenizer pattern {} is not supported", printable(unit), printable(pattern));
        }
        in_class = in_class ? unit != "]" : unit == "[";
        // PCRE2's own \s also matches U+180E.
        if (unit == "\\s") {
            result += "\\p{White_Space}";
        } else if (unit == "\\S") {
            result += "\\P{White_Space}";
        } else {
            result += unit;
        }
    }
    return result;
}

/// The published patterns take a few steps for each byte of a long word; a runaway one is stopped.
uint32_t step_limit(std::string_view text) {
    return static_cast<uint32_t>(std::min<uint64_t>(10'000'000 + (64 * text.size()), UINT32_MAX));
}

}  // namespace

WordPattern::WordPattern(std::string_view pattern) : code_(nullptr, pcre2_code_free) {
    const std::string source = to_pcre2_syntax(pattern);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.c_str()), source.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr));
    if (!code_) fail("the pre-tokenizer pattern {} is invalid: {}", printable(pattern), pcre2_message(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, matching is only slower
}

std::vector<std::string_view> WordPattern::cut(std::span<const std::string_view> texts) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                               pcre2_match_data_free);
    const std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context(
        pcre2_match_context_create(nullptr), pcre2_match_context_free);
    if (!match || !context) throw std::bad_alloc();
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());

    std::vector<std::string_view> words;
    for (const std::string_view text : texts) {
        pcre2_set_match_limit(context.get(), step_limit(text));
        size_t at = 0;
        while (at < text.size()) {
            // Checking the UTF-8 at every match would take quadratic time.
            const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                           PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), context.get());
            if (status == PCRE2_ERROR_NOMATCH) break;
            if (status < 0) fail("the model's pre-tokenizer pattern fails on this text: {}", pcre2_message(status));
            if (bounds[0] > at) words.push_back(text.substr(at, bounds[0] - at));
            words.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
            at = bounds[1];
        }
        if (at < text.size()) words.push_back(text.substr(at));
    }
    return words;
}

}  // namespace vkserve
