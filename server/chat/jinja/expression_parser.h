#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "server/chat/jinja/lexer.h"
#include "server/chat/jinja/syntax.h"

namespace vkserve::jinja {

/// A cursor over lexemes, and the grammar of expressions. parser.cpp adds that of statements.
class ExpressionParser {
public:
    explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

protected:
    /// Every function that recurses holds one of these.
    class Nesting {
    public:
        explicit Nesting(ExpressionParser& parser);
        Nesting(const Nesting&) = delete;
        Nesting& operator=(const Nesting&) = delete;
        ~Nesting() { --depth_; }

    private:
        size_t& depth_;
    };

    [[nodiscard]] const Lexeme& peek(size_t ahead = 0) const;
    const Lexeme& next();

    // A word is a symbol or a name.
    [[nodiscard]] bool at(std::string_view word, size_t ahead = 0) const;
    [[nodiscard]] bool at_any(std::initializer_list<std::string_view> words) const;
    bool accept(std::string_view word);
    void expect(std::string_view word);
    std::string expect_name();
    [[noreturn]] void fail_expecting(std::string_view wanted) const;

    /// Steps to the next item of a list that `closing` ends, past a comma unless it is the first. False at the end.
    bool has_item(std::string_view closing, bool first);

    [[nodiscard]] size_t position() const { return position_; }
    [[nodiscard]] bool names_since(size_t start, std::string_view name) const;

    using Rule = Expression (ExpressionParser::*)();

    /// One `item`, or a tuple of several with commas between them.
    Expression parse_tuple(Rule item = &ExpressionParser::parse_expression);
    Expression parse_filter(Expression subject);
    [[nodiscard]] Expression node(Expression::Kind kind, std::string text = {}) const;

public:  // so that a derived class can name them as a Rule
    Expression parse_expression();
    Expression parse_or();
    Expression parse_target();

private:
    template <typename... Operands>
    Expression combine(Expression::Kind kind, Operands... operands) const;
    [[nodiscard]] Expression constant(const Value& value) const;

    Expression parse_and();
    Expression parse_not();
    Expression parse_comparisons();
    Expression parse_arithmetic(int precedence);
    Expression parse_filtered();
    Expression parse_signed();
    Expression parse_test(Expression subject);
    Expression parse_postfix(Expression value);
    Expression parse_subscript(Expression value);
    Expression parse_primary();
    Expression parse_number();
    Expression parse_collection();
    void parse_arguments(Expression& call);

    std::vector<Lexeme> lexemes_;
    size_t position_ = 0;
    size_t depth_ = 0;
};

}  // namespace vkserve::jinja
