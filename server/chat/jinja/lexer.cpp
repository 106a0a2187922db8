#include "server/chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/limits.h"
#include "server/chat/jinja/unicode.h"

namespace vkserve::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// Jinja reads every line ending as \n, and drops the last one.
std::string normalize_lines(std::string_view source) {
    std::string result;
    for (size_t i = 0; i < source.size(); ++i) {
        if (!source.substr(i).starts_with("\r\n")) result += source[i] == '\r' ? '\n' : source[i];
    }
    if (result.ends_with('\n')) result.pop_back();
    return result;
}

bool starts_with_digit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

class Lexer {
public:
    explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

    std::vector<Lexeme> run() {
        if (const size_t valid = valid_utf8_prefix(source_); valid < source_.size()) {
            take(valid);
            fail_at(line_, "the template is not valid UTF-8");
        }
        while (!rest_.empty()) {
            read_data(find_tag());
            if (rest_.starts_with("{#")) {
                skip_comment();
            } else if (const size_t raw = size_of_bare_tag(rest_, "raw"); raw > 0) {
                read_raw(raw);
            } else if (!rest_.empty()) {
                read_tag();
            }
        }
        emit(Lexeme::Kind::kEnd, "");
        return std::move(lexemes_);
    }

private:
    void emit(Lexeme::Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

    std::string_view take(size_t size) {
        const std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(taken.size());
        line_ += std::ranges::count(taken, '\n');
        return taken;
    }

    bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

    [[nodiscard]] size_t find_tag() const {
        for (size_t at = rest_.find('{'); at != kNowhere && at + 1 < rest_.size(); at = rest_.find('{', at + 1)) {
            if (rest_[at + 1] == '{' || rest_[at + 1] == '%' || rest_[at + 1] == '#') return at;
        }
        return rest_.size();
    }

    /// Takes the text up to a tag, less the white space that the tag's opening strips.
    void read_data(size_t size) {
        const std::string_view tag = rest_.substr(size);
        std::string_view data = rest_.substr(0, size);
        const char control = tag.size() > 2 ? tag[2] : '\0';
        if (control == '-') {
            data.remove_suffix(trailing_space(data));
        } else if (control != '+' && !tag.empty() && tag[1] != '{') {  // lstrip_blocks
            const size_t line_start = data.rfind('\n') + 1;
            const bool starts_line = line_start > 0 || rest_.data() == source_.data() || rest_.data()[-1] == '\n';
            if (starts_line && data.size() - trailing_space(data) <= line_start) data = data.substr(0, line_start);
        }
        if (!data.empty()) emit(Lexeme::Kind::kData, data);
        take(size);
    }

    /// Takes the last `size` bytes of a tag, and the white space that its closing strips.
    void close_tag(size_t size, bool trims_newline) {
        const std::string_view tag = take(size);
        const char control = tag.size() > 2 ? tag[tag.size() - 3] : '\0';
        if (control == '-') {
            take(leading_space(rest_));
        } else if (control != '+' && trims_newline) {  // trim_blocks
            skip("\n");
        }
    }

    std::string_view open_tag() {
        const std::string_view opening = take(2);
        if (!skip("-")) skip("+");
        return opening;
    }

    void skip_comment() {
        open_tag();
        const size_t end = rest_.find("#}");
        if (end == kNowhere) fail_at(line_, "a comment is not closed");
        close_tag(end + 2, true);
    }

    /// The size of the tag {% name %} if `text` starts with it, and otherwise 0.
    static size_t size_of_bare_tag(std::string_view text, std::string_view name) {
        std::string_view rest = text;
        const auto accept = [&](std::string_view part) {
            const bool found = rest.starts_with(part);
            if (found) rest.remove_prefix(part.size());
            return found;
        };
        if (!accept("{%-") && !accept("{%+") && !accept("{%")) return 0;
        rest.remove_prefix(leading_space(rest));
        if (!accept(name)) return 0;
        rest.remove_prefix(leading_space(rest));
        return accept("-%}") || accept("+%}") || accept("%}") ? text.size() - rest.size() : 0;
    }

    void read_raw(size_t tag_size) {
        close_tag(tag_size, false);
        for (size_t at = rest_.find("{%"); at != kNowhere; at = rest_.find("{%", at + 1)) {
            if (const size_t end_size = size_of_bare_tag(rest_.substr(at), "endraw"); end_size > 0) {
                read_data(at);
                close_tag(end_size, true);
                return;
            }
        }
        fail_at(line_, "a raw block is not closed");
    }

    void read_tag() {
        const std::string_view opening = open_tag();
        const bool is_block = opening == "{%";
        const std::string_view closing = is_block ? "%}" : "}}";
        const uint32_t first_line = line_;
        emit(Lexeme::Kind::kSymbol, opening);
        int open_braces = 0;  // within them, }} closes two dicts and not the tag
        while (take(leading_space(rest_)), !rest_.empty()) {
            const size_t control = rest_[0] == '-' || (is_block && rest_[0] == '+') ? 1 : 0;
            if (open_braces <= 0 && rest_.substr(control).starts_with(closing)) {
                emit(Lexeme::Kind::kSymbol, closing);
                close_tag(control + 2, is_block);
                return;
            }
            if (rest_[0] == '{') ++open_braces;
            if (rest_[0] == '}') --open_braces;
            read_lexeme();
        }
        fail_at(first_line, fmt::format("'{}' is not closed", opening));
    }

    void read_lexeme() {
        if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
        if (starts_with_digit(rest_)) return read_number();
        if (const size_t size = size_of_word(); size > 0) return emit(Lexeme::Kind::kName, take(size));
        for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
            if (skip(pair)) return emit(Lexeme::Kind::kSymbol, pair);
        }
        if (std::string_view("+-*/%~[](){}<>=.:|,").find(rest_[0]) == kNowhere) {
            fail_at(line_, fmt::format("unexpected '{}'", printable(take(first_character(rest_).size))));
        }
        emit(Lexeme::Kind::kSymbol, take(1));
    }

    [[nodiscard]] size_t size_of_word() const {
        size_t size = 0;
        while (size < rest_.size()) {
            const Character next = first_character(rest_.substr(size));
            if (!is_alphanumeric(next.code) && next.code != '_') break;
            size += next.size;
        }
        return size;
    }

    void read_number() {
        const bool after_dot = rest_.data()[-1] == '.';  // a.0.1 holds two indices, not a float
        const bool has_base = rest_.starts_with("0x") || rest_.starts_with("0o") || rest_.starts_with("0b");
        const auto digits = [&] { return take(rest_.find_first_not_of("0123456789_")); };
        std::string number(has_base ? take(size_of_word()) : digits());
        Lexeme::Kind kind = Lexeme::Kind::kInteger;
        for (const std::string_view part : {".", "e", "e+", "e-", "E", "E+", "E-"}) {
            if (!after_dot && rest_.starts_with(part) && starts_with_digit(rest_.substr(part.size()))) {
                number += take(part.size());
                number += digits();
                kind = Lexeme::Kind::kFloat;
            }
        }
        std::erase(number, '_');
        emit(kind, number);
    }

    void read_string() {
        const uint32_t first_line = line_;
        const std::string_view quote = take(1);
        std::string text;
        while (!skip(quote)) {
            if (rest_.size() < 2) fail_at(first_line, "a string is not closed");
            text += skip("\\") ? read_escape() : std::string(take(1));
        }
        lexemes_.push_back({Lexeme::Kind::kString, std::move(text), first_line});
    }

    /// What follows a backslash, as in Python. An unknown escape keeps its backslash.
    std::string read_escape() {
        static constexpr std::string_view kLetters = "abfnrtv\\'\"";
        static constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
        if (kLetters.find(rest_[0]) != kNowhere) return {kMeanings[kLetters.find(take(1))]};
        if (skip("\n")) return {};
        if (skip("x")) return read_code(2, 16);
        if (skip("u")) return read_code(4, 16);
        if (skip("U")) return read_code(8, 16);
        if (skip("N")) fail_at(line_, "the escape \\N is not supported");
        const size_t octal_digits = std::min<size_t>(rest_.find_first_not_of("01234567"), 3);
        return octal_digits > 0 ? read_code(octal_digits, 8) : "\\";
    }

    std::string read_code(size_t size, int base) {
        const std::string_view digits = take(size);
        uint32_t code = 0;
        const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
        if (std::cmp_not_equal(end - digits.data(), size) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
            fail_at(line_, "an escape names no character");
        }
        return to_utf8(code);
    }

    std::string_view source_;
    std::string_view rest_;
    uint32_t line_ = 1;
    std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
    if (source.size() > kMaxSourceBytes) fail_at(1, fmt::format("the template is over {} MiB", kMaxSourceBytes >> 20));
    return Lexer(normalize_lines(source)).run();
}

void fail_at(uint32_t line, std::string_view message) { fail("line {}: {}", line, message); }

}  // namespace vkserve::jinja
