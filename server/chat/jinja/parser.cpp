#include "server/chat/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/jinja/expression_parser.h"

namespace vkserve::jinja {
namespace {

class Parser : ExpressionParser {
public:
    using ExpressionParser::ExpressionParser;

    /// Parses up to the first block tag that begins with one of `ends`, whose name then comes next. With no `ends`,
    /// parses the rest of the template.
    Body parse_body(std::initializer_list<std::string_view> ends) {
        const Nesting nesting(*this);
        Body body;
        while (peek().kind != Lexeme::Kind::kEnd) {
            const uint32_t line = peek().line;
            if (peek().kind == Lexeme::Kind::kData) {
                body.push_back({line, Print{node(Expression::Kind::kString, next().text)}});
            } else if (accept("{{")) {
                body.push_back({line, Print{parse_tuple()}});
                expect("}}");
            } else {
                expect("{%");
                if (at_any(ends)) return body;
                body.push_back({line, parse_tag()});
                expect("%}");
            }
        }
        if (ends.size() > 0) fail_expecting(fmt::format("'{}'", *std::prev(ends.end())));
        return body;
    }

private:
    using Node = decltype(Statement::node);

    /// Closes the tag that opens a block, and parses the block.
    Body parse_block(std::initializer_list<std::string_view> ends) {
        accept(":");
        expect("%}");
        return parse_body(ends);
    }

    Body parse_block_through(std::string_view end) {
        Body body = parse_block({end});
        next();
        return body;
    }

    Node parse_tag() {
        const uint32_t line = peek().line;
        const std::string name = expect_name();
        if (name == "if") return parse_if();
        if (name == "for") return parse_for();
        if (name == "set") return parse_set();
        if (name == "filter") return parse_capture({}, parse_filter(node(Expression::Kind::kBlockText)), "endfilter");
        if (name == "with") return parse_with();
        if (name == "generation") return With{{}, parse_block_through("endgeneration")};
        if (name == "macro") return parse_macro();
        if (name == "call") return parse_call();
        if (name != "break" && name != "continue") {
            fail_at(line, fmt::format("the tag '{}' is unknown or out of place", printable(name)));
        }
        if (!in_loop_) fail_at(line, fmt::format("'{}' is outside a loop", name));
        return name == "break" ? Flow::kBreak : Flow::kContinue;
    }

    If parse_if() {
        If statement;
        do {
            statement.conditions.push_back(parse_tuple(&ExpressionParser::parse_or));
            statement.branches.push_back(parse_block({"elif", "else", "endif"}));
        } while (accept("elif"));
        if (next().text == "else") statement.branches.push_back(parse_block_through("endif"));
        return statement;
    }

    For parse_for() {
        For loop{.target = parse_tuple(&ExpressionParser::parse_target)};
        expect("in");
        loop.items = parse_tuple(&ExpressionParser::parse_or);
        if (accept("if")) loop.filter = parse_expression();
        loop.recursive = accept("recursive");
        const bool was_in_loop = std::exchange(in_loop_, true);
        loop.body = parse_block({"else", "endfor"});
        in_loop_ = was_in_loop;
        if (next().text == "else") loop.otherwise = parse_block_through("endfor");
        return loop;
    }

    Node parse_set() {
        Expression target = parse_tuple(&ExpressionParser::parse_target);
        if (accept("=")) return Set{std::move(target), parse_tuple()};
        return parse_capture(std::move(target), node(Expression::Kind::kBlockText), "endset");
    }

    Capture parse_capture(std::optional<Expression> target, Expression value, std::string_view end) {
        while (accept("|")) value = parse_filter(std::move(value));
        return {std::move(target), std::move(value), parse_block_through(end)};
    }

    With parse_with() {
        With with;
        while (!at("%}")) {
            if (!with.bindings.empty()) expect(",");
            Expression target = parse_target();
            expect("=");
            with.bindings.push_back({std::move(target), parse_expression()});
        }
        with.body = parse_block_through("endwith");
        return with;
    }

    void parse_parameters(Macro& macro) {
        expect("(");
        while (has_item(")", macro.parameters.empty())) {
            macro.parameters.push_back({expect_name()});
            if (accept("=")) macro.parameters.back().otherwise = parse_expression();
        }
    }

    void parse_macro_body(Macro& macro, std::string_view end) {
        const size_t start = position();
        const bool was_in_loop = std::exchange(in_loop_, false);
        macro.body = parse_block_through(end);
        in_loop_ = was_in_loop;
        const auto takes = [&](std::string_view name) {
            return names_since(start, name) && std::ranges::count(macro.parameters, name, &Macro::Parameter::name) == 0;
        };
        macro.takes_varargs = takes("varargs");
        macro.takes_kwargs = takes("kwargs");
    }

    Macro parse_macro() {
        Macro macro{.name = expect_name()};
        parse_parameters(macro);
        parse_macro_body(macro, "endmacro");
        return macro;
    }

    CallBlock parse_call() {
        CallBlock block{.caller = {.name = "caller"}};
        if (at("(")) parse_parameters(block.caller);
        block.call = parse_expression();
        if (block.call.kind != Expression::Kind::kCall) fail_at(block.call.line, "'call' must be followed by a call");
        parse_macro_body(block.caller, "endcall");
        return block;
    }

    bool in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source) { return Parser(lex(source)).parse_body({}); }

}  // namespace vkserve::jinja
