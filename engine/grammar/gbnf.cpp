#include "engine/grammar/gbnf.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::grammar {
namespace {

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_'; }

class GbnfParser {
public:
    GbnfParser(Builder& builder, std::string_view text, const Tokenizer& tokenizer)
        : builder_(builder), text_(text), tokenizer_(tokenizer) {}

    Node parse() {
        for (skip_space(true); !at_end(); skip_space(true)) definition();
        for (const auto& [name, rule] : rules_) {
            at_ = rule.first_use;
            if (!rule.defined) refuse(fmt::format("the rule '{}' is not defined", printable(name)));
        }
        if (!rules_.contains("root")) fail("the grammar has no rule named 'root'");
        return rules_["root"].node;
    }

private:
    struct NamedRule {
        Node node;
        size_t first_use = 0;
        bool defined = false;
    };

    [[noreturn]] void refuse(std::string_view reason) const {
        fail("line {} of the grammar: {}", 1 + std::ranges::count(text_.substr(0, at_), '\n'), reason);
    }

    [[noreturn]] void expected(std::string_view what) const {
        const std::string_view line = text_.substr(at_, text_.find_first_of("\r\n", at_) - at_);
        if (line.empty()) refuse(fmt::format("expected {} before the end of the line", what));
        refuse(fmt::format("expected {} at '{}'", what, printable(line, 20)));
    }

    [[nodiscard]] bool at_end() const { return at_ == text_.size(); }
    [[nodiscard]] char peek() const { return at_end() ? '\0' : text_[at_]; }

    bool take(std::string_view word) {
        if (!text_.substr(at_).starts_with(word)) return false;
        at_ += word.size();
        return true;
    }

    void expect(std::string_view word) {
        if (!take(word)) expected(fmt::format("'{}'", word));
    }

    void skip_space(bool across_lines) {
        while (true) {
            if (peek() == '#') at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
            if (!take(" ") && !take("\t") && !(across_lines && (take("\n") || take("\r")))) return;
        }
    }

    NamedRule& named_rule() {
        const size_t start = at_;
        while (is_name_character(peek())) ++at_;
        if (at_ == start) expected("a rule's name");
        const auto [entry, is_new] = rules_.try_emplace(text_.substr(start, at_ - start));
        if (is_new) entry->second = {builder_.declare(entry->first), start};
        return entry->second;
    }

    /// Of two definitions of a rule the later one counts, as in llama-server.
    void definition() {
        NamedRule& rule = named_rule();
        skip_space(false);
        expect("::=");
        builder_.define(rule.node, alternatives(0));
        rule.defined = true;
        if (!at_end() && peek() != '\n' && peek() != '\r') expected("the end of the rule");
    }

    Node alternatives(size_t depth) {
        if (depth > kMaxNesting) refuse(fmt::format("groups are nested more than {} deep", kMaxNesting));
        std::vector<Node> nodes;
        size_t end = 0;
        do {
            skip_space(true);
            nodes.push_back(sequence(depth));
            end = at_;
            skip_space(true);
        } while (take("|"));
        at_ = end;
        return builder_.choice(nodes);
    }

    /// Only within parentheses does it go on past the end of a line.
    Node sequence(size_t depth) {
        std::vector<Node> nodes;
        while (true) {
            if (const std::optional<Node> node = element(depth)) {
                nodes.push_back(*node);
            } else if (!nodes.empty() && std::string_view("*+?{").find(peek()) != std::string_view::npos) {
                const Count count = repetition();
                nodes.back() = builder_.repeat(nodes.back(), count.least, count.most);
            } else {
                return builder_.sequence(nodes);
            }
            skip_space(depth > 0);
        }
    }

    std::optional<Node> element(size_t depth) {
        if (take("\"")) return literal();
        if (take("[")) return character_class();
        if (take(".")) return builder_.character({{0, kLastCode}});
        if (take("!")) return builder_.other_token(token());
        if (peek() == '<') return builder_.token(token());
        if (is_name_character(peek())) return named_rule().node;
        if (!take("(")) return {};
        const Node group = alternatives(depth + 1);
        expect(")");
        return group;
    }

    Count repetition() {
        if (take("*")) return {};
        if (take("+")) return {.least = 1};
        if (take("?")) return {.most = 1};
        expect("{");
        skip_space(true);
        Count count{.least = peek() == ',' ? 0 : number()};
        skip_space(true);
        if (take(",")) {
            skip_space(true);
            if (peek() != '}') count.most = number();
            skip_space(true);
        } else {
            count.most = count.least;
        }
        expect("}");
        if (count.empty()) refuse(fmt::format("{{{},{}}} counts backwards", count.least, count.most));
        return count;
    }

    uint32_t number() {
        int32_t value = 0;
        const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
        if (error != std::errc() || value < 0) expected("a number from 0 to 2147483647");
        at_ = end - text_.data();
        return value;
    }

    Node literal() {
        const size_t start = at_ - 1;
        std::string bytes;
        while (!take("\"")) {
            const char32_t code = character(start);
            if (code >= 0xD800 && code <= 0xDFFF) refuse("a surrogate is not a character");
            append_utf8(bytes, code);
        }
        return builder_.literal(bytes);
    }

    Node character_class() {
        const size_t start = at_ - 1;
        const bool negated = take("^");
        std::vector<CodeRange> ranges;
        while (!take("]")) {
            const char32_t first = character(start);
            const char32_t last = !text_.substr(at_).starts_with("-]") && take("-") ? character(start) : first;
            if (last < first) refuse("a range of characters runs backwards");
            ranges.push_back({first, last});
        }
        return builder_.character(negated ? (~CodeSet(ranges)).ranges() : ranges);
    }

    /// One character of the literal or class that opens at `start`.
    char32_t character(size_t start) {
        if (at_end()) {
            at_ = start;
            refuse(fmt::format("this {} is never closed", text_[start]));
        }
        if (take("\\")) return escape();
        const Utf8Character next = first_character(text_.substr(at_));
        if (next.size == 0) refuse("it is not valid UTF-8");
        at_ += next.size;
        return next.code;
    }

    char32_t escape() {
        if (take("x")) return hexadecimal(2);
        if (take("u")) return hexadecimal(4);
        if (take("U")) return hexadecimal(8);
        if (take("n")) return '\n';
        if (take("r")) return '\r';
        if (take("t")) return '\t';
        if (std::ispunct(static_cast<unsigned char>(peek())) == 0)
            expected("n, r, t, x, u, U or punctuation after '\\'");
        return text_[at_++];
    }

    char32_t hexadecimal(size_t length) {
        const std::string_view digits = text_.substr(at_, length);
        uint32_t code = 0;
        const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
        if (static_cast<size_t>(end - digits.data()) != length) expected(fmt::format("{} hexadecimal digits", length));
        if (code > kLastCode) refuse(fmt::format("U+{:X} is not a character", code));
        at_ += length;
        return code;
    }

    Token token() {
        const size_t start = at_;
        expect("<");
        if (take("[")) {
            const auto id = static_cast<Token>(number());
            expect("]>");
            if (tokenizer_.bytes(id).empty()) refuse(fmt::format("the model has no token {}", id));
            return id;
        }
        at_ = std::min(text_.find_first_of(">\n", at_), text_.size());
        expect(">");
        const std::string_view spelling = text_.substr(start, at_ - start);
        if (valid_utf8_prefix(spelling) != spelling.size()) refuse("it is not valid UTF-8");
        const std::vector<Token> tokens = tokenizer_.encode(spelling, {.parse_special = true});
        if (tokens.size() != 1) refuse(fmt::format("{} is not one token of this model", printable(spelling)));
        return tokens[0];
    }

    Builder& builder_;
    std::string_view text_;
    const Tokenizer& tokenizer_;
    size_t at_ = 0;
    std::map<std::string_view, NamedRule> rules_;
};

}  // namespace

Node add_gbnf(Builder& builder, std::string_view text, const Tokenizer& tokenizer) {
    if (text.size() > kMaxGbnfBytes) fail("the grammar is longer than {} bytes", kMaxGbnfBytes);
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    return GbnfParser(builder, text, tokenizer).parse();
}

}  // namespace vkserve::grammar
