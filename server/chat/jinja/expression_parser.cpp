#include "server/chat/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::jinja {
namespace {

using Kind = Expression::Kind;

constexpr int kHighestPrecedence = 4;

/// Of an arithmetic operator, and 0 for anything else. All of them bind to the left, even `**`.
int precedence_of(const Lexeme& lexeme) {
    const std::string& symbol = lexeme.text;
    if (lexeme.kind != Lexeme::Kind::kSymbol) return 0;
    if (symbol == "+" || symbol == "-") return 1;
    if (symbol == "~") return 2;
    if (symbol == "*" || symbol == "/" || symbol == "//" || symbol == "%") return 3;
    return symbol == "**" ? kHighestPrecedence : 0;
}

void adopt(Expression& parent, Expression child) {
    parent.height = std::max(parent.height, child.height + 1);
    if (parent.height > kMaxChainLength) {
        fail_at(child.line, fmt::format("an expression chains more than {} operations", kMaxChainLength));
    }
    parent.operands.push_back(std::move(child));
}

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
    if (++depth_ > kMaxSyntaxNesting) {
        fail_at(parser.peek().line, fmt::format("the template is nested more than {} deep", kMaxSyntaxNesting));
    }
}

const Lexeme& ExpressionParser::peek(size_t ahead) const {
    return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
    const Lexeme& lexeme = peek();
    if (lexeme.kind != Lexeme::Kind::kEnd) ++position_;
    return lexeme;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
    const Lexeme& lexeme = peek(ahead);
    return (lexeme.kind == Lexeme::Kind::kSymbol || lexeme.kind == Lexeme::Kind::kName) && lexeme.text == word;
}

bool ExpressionParser::at_any(std::initializer_list<std::string_view> words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
}

bool ExpressionParser::accept(std::string_view word) {
    if (!at(word)) return false;
    next();
    return true;
}

void ExpressionParser::expect(std::string_view word) {
    if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
}

std::string ExpressionParser::expect_name() {
    if (peek().kind != Lexeme::Kind::kName) fail_expecting("a name");
    return next().text;
}

void ExpressionParser::fail_expecting(std::string_view wanted) const {
    const bool ended = peek().kind == Lexeme::Kind::kEnd;
    const std::string found = ended ? "the end of the template" : fmt::format("'{}'", printable(peek().text, 40));
    fail_at(peek().line, fmt::format("expected {}, not {}", wanted, found));
}

bool ExpressionParser::has_item(std::string_view closing, bool first) {
    if (!first && !at(closing) && !accept(",")) fail_expecting(fmt::format("',' or '{}'", closing));
    return !accept(closing);
}

bool ExpressionParser::names_since(size_t start, std::string_view name) const {
    return std::ranges::any_of(std::span(lexemes_).subspan(start, position_ - start), [&](const Lexeme& lexeme) {
        return lexeme.kind == Lexeme::Kind::kName && lexeme.text == name;
    });
}

Expression ExpressionParser::node(Kind kind, std::string text) const {
    return {.kind = kind, .line = lexemes_[position_ > 0 ? position_ - 1 : 0].line, .text = std::move(text)};
}

template <typename... Operands>
Expression ExpressionParser::combine(Kind kind, Operands... operands) const {
    Expression result = node(kind);
    (adopt(result, std::move(operands)), ...);
    return result;
}

Expression ExpressionParser::constant(const Value& value) const {
    Expression result = node(Kind::kConstant);
    result.constant = value;
    return result;
}

Expression ExpressionParser::parse_tuple(Rule item) {
    Expression first = (this->*item)();
    if (!at(",")) return first;
    Expression tuple = combine(Kind::kTuple, std::move(first));
    while (accept(",") && !at_any({")", "}}", "%}", "in"})) adopt(tuple, (this->*item)());
    return tuple;
}

Expression ExpressionParser::parse_target() {
    const Nesting nesting(*this);
    if (accept("(")) {
        Expression tuple = parse_tuple(&ExpressionParser::parse_target);
        expect(")");
        return tuple;
    }
    Expression target = node(Kind::kName, expect_name());
    if (accept(".")) {
        target = combine(Kind::kAttribute, std::move(target));
        target.text = expect_name();
    }
    return target;
}

Expression ExpressionParser::parse_expression() {
    const Nesting nesting(*this);
    Expression value = parse_or();
    while (accept("if")) {
        Expression condition = parse_or();
        Expression otherwise = accept("else") ? parse_expression() : constant(Undefined{});
        value = combine(Kind::kConditional, std::move(condition), std::move(value), std::move(otherwise));
    }
    return value;
}

Expression ExpressionParser::parse_or() {
    Expression left = parse_and();
    while (accept("or")) left = combine(Kind::kOr, std::move(left), parse_and());
    return left;
}

Expression ExpressionParser::parse_and() {
    Expression left = parse_not();
    while (accept("and")) left = combine(Kind::kAnd, std::move(left), parse_not());
    return left;
}

Expression ExpressionParser::parse_not() {
    if (!accept("not")) return parse_comparisons();
    const Nesting nesting(*this);
    return combine(Kind::kNot, parse_not());
}

Expression ExpressionParser::parse_comparisons() {
    const auto at_comparison = [&] {
        return at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (at("not") && at("in", 1));
    };
    Expression first = parse_arithmetic(1);
    if (!at_comparison()) return first;
    Expression chain = combine(Kind::kComparisons, std::move(first));
    while (at_comparison()) {
        const std::string prefix = accept("not") ? "not " : "";
        const BinaryOperator comparison = find_operator(prefix + next().text);
        adopt(chain, combine(Kind::kBinary, parse_arithmetic(1)));
        chain.operands.back().binary = comparison;
    }
    return chain;
}

Expression ExpressionParser::parse_arithmetic(int precedence) {
    if (precedence > kHighestPrecedence) return parse_filtered();
    Expression left = parse_arithmetic(precedence + 1);
    while (precedence_of(peek()) == precedence) {
        const BinaryOperator binary = find_operator(next().text);
        left = combine(Kind::kBinary, std::move(left), parse_arithmetic(precedence + 1));
        left.binary = binary;
    }
    return left;
}

Expression ExpressionParser::parse_filtered() {
    Expression value = parse_signed();
    while (at_any({"|", "is"}))
        value = next().text == "|" ? parse_filter(std::move(value)) : parse_test(std::move(value));
    return value;
}

Expression ExpressionParser::parse_signed() {
    if (!at_any({"-", "+"})) return parse_postfix(parse_primary());
    const Nesting nesting(*this);
    const bool negative = next().text == "-";
    Expression value = combine(Kind::kFilter, parse_signed());
    value.builtin = [](const Value& number, const Arguments&) { return add(0, number); };
    if (negative) value.builtin = [](const Value& number, const Arguments&) { return negate(number); };
    return value;
}

Expression ExpressionParser::parse_filter(Expression subject) {
    Expression filter = node(Kind::kFilter, expect_name());
    filter.builtin = find_filter(filter.text);
    adopt(filter, std::move(subject));
    if (at("(")) parse_arguments(filter);
    return filter;
}

Expression ExpressionParser::parse_test(Expression subject) {
    const bool negated = accept("not");
    Expression test = node(Kind::kTest, expect_name());
    test.builtin = find_test(test.text);
    adopt(test, std::move(subject));
    if (at("(")) {
        parse_arguments(test);
    } else if (at_any({"[", "{"}) || (peek().kind != Lexeme::Kind::kSymbol && !at_any({"else", "or", "and"}))) {
        adopt(test, parse_postfix(parse_primary()));  // as in `is divisibleby 3`
    }
    return negated ? combine(Kind::kNot, std::move(test)) : std::move(test);
}

void ExpressionParser::parse_arguments(Expression& call) {
    expect("(");
    for (bool first = true; has_item(")", first); first = false) {
        if (at_any({"*", "**"})) {
            const Kind kind = next().text == "*" ? Kind::kSpread : Kind::kSpreadNamed;
            adopt(call, combine(kind, parse_expression()));
        } else if (at("=", 1)) {
            Expression keyword = node(Kind::kKeyword, expect_name());
            expect("=");
            adopt(keyword, parse_expression());
            adopt(call, std::move(keyword));
        } else {
            adopt(call, parse_expression());
        }
    }
}

Expression ExpressionParser::parse_postfix(Expression value) {
    while (at_any({"(", "[", "."})) {
        if (at("(")) {
            value = combine(Kind::kCall, std::move(value));
            parse_arguments(value);
        } else if (next().text == "[") {
            value = parse_subscript(std::move(value));
            expect("]");
        } else if (peek().kind == Lexeme::Kind::kInteger) {
            value = combine(Kind::kItem, std::move(value), parse_number());
        } else {
            value = combine(Kind::kAttribute, std::move(value));
            value.text = expect_name();
        }
    }
    return value;
}

Expression ExpressionParser::parse_subscript(Expression value) {
    const auto parse_bound = [&] { return at_any({":", "]"}) ? constant(None{}) : parse_expression(); };
    Expression start = at(":") ? constant(None{}) : parse_expression();
    if (!accept(":")) return combine(Kind::kItem, std::move(value), std::move(start));
    Expression slice = combine(Kind::kSlice, std::move(value), std::move(start), parse_bound());
    accept(":");
    adopt(slice, parse_bound());
    return slice;
}

Expression ExpressionParser::parse_primary() {
    if (at_any({"(", "[", "{"})) return parse_collection();
    if (accept("true") || accept("True")) return constant(true);
    if (accept("false") || accept("False")) return constant(false);
    if (accept("none") || accept("None")) return constant(None{});
    if (peek().kind == Lexeme::Kind::kName) return node(Kind::kName, next().text);
    if (peek().kind == Lexeme::Kind::kInteger || peek().kind == Lexeme::Kind::kFloat) return parse_number();
    if (peek().kind != Lexeme::Kind::kString) fail_expecting("an expression");
    Expression string = node(Kind::kString, next().text);
    while (peek().kind == Lexeme::Kind::kString) string.text += next().text;
    return string;
}

Expression ExpressionParser::parse_number() {
    const Lexeme& lexeme = next();
    if (lexeme.kind == Lexeme::Kind::kFloat) return constant(std::strtod(lexeme.text.c_str(), nullptr));
    int base = 10;
    for (const auto& [prefix, radix] : {std::pair{"0b", 2}, {"0o", 8}, {"0x", 16}}) {
        if (lexeme.text.starts_with(prefix)) base = radix;
    }
    int64_t number = 0;
    const char* end = lexeme.text.data() + lexeme.text.size();
    const auto parsed = std::from_chars(lexeme.text.data() + (base == 10 ? 0 : 2), end, number, base);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
        fail_at(lexeme.line, fmt::format("'{}' is not an integer of 64 bits", printable(lexeme.text)));
    }
    return constant(number);
}

Expression ExpressionParser::parse_collection() {
    const Nesting nesting(*this);
    if (accept("(")) {
        Expression inner = at(")") ? node(Kind::kTuple) : parse_tuple();
        expect(")");
        return inner;
    }
    const bool is_dict = next().text == "{";
    Expression collection = node(is_dict ? Kind::kDict : Kind::kList);
    while (has_item(is_dict ? "}" : "]", collection.operands.empty())) {
        if (is_dict) {
            adopt(collection, parse_expression());
            expect(":");
        }
        adopt(collection, parse_expression());
    }
    return collection;
}

}  // namespace vkserve::jinja
