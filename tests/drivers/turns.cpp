// Plays a model's part against a Dialect. The first line is {"template", "controls", "words"}, the last two being the
// vocabulary beyond the bytes. Each further line is a case, and gets a line in answer.
//   A case:    "messages", and maybe "tools", "variables", "choice", "allowed", "parallel", "schema", "grammar",
//              "reasoning_format", "budget", "output" (text, in which control tokens are spelled) and "walks" (a
//              count).
//   An answer: {"error"}, or "format", "prompt", "prompt_controls", "constrained", and
//     for "output": "taken" (as much as the constraint takes), "may_end", and the fields of a reading;
//     for "walks":  "walks", readings of random outputs under the constraint, with their "text" and whether they
//     "ended".
//   A reading: "content", "reasoning", "calls" (pairs), "pieces" (of arguments), "held" (parts that came only at the
//   end)
//              and "steady" (whether other cuts of the text give the same).

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iostream>
#include <random>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/chat/dialect.h"
#include "server/chat/named_templates.h"
#include "tests/server/chat/toy_turns.h"

namespace vkserve {
namespace {

using Tokens = std::vector<Token>;
using Texts = std::vector<std::string>;

constexpr size_t kLongestWalk = 600;

bool allows(const TokenMask& mask, Token token) {
    const auto word = static_cast<size_t>(token) / 32;
    return !mask || (word < mask->size() && ((*mask)[word] >> (token % 32) & 1U) != 0);
}

class Player {
public:
    explicit Player(const Json& model)
        : tokenizer_(toy_tokenizer(model.value("controls", Texts()), model.value("words", Texts()))),
          template_(source_of(model.at("template")), "<s>", "</s>"),
          index_(tokenizer_),
          dialect_(template_, tokenizer_, index_) {}

    Json answer(Json request) {
        const TurnRules rules{
            .tool_choice = request.value("choice", ToolChoice::kAuto),
            .allowed_tools = request.value("allowed", Texts()),
            .parallel_calls = request.value("parallel", true),
            .answer_schema = request.contains("schema") ? &request.at("schema") : nullptr,
            .grammar = request.value("grammar", ""),
            .reasoning_format = request.value("reasoning_format", ReasoningFormat::kApart),
            .reasoning_budget =
                request.contains("budget") ? std::optional<uint32_t>(request.at("budget")) : std::nullopt,
        };
        const Json tools = request.value("tools", Json());
        const Json variables = request.value("variables", Json());
        const Turn turn = dialect_.prepare({&request.at("messages"), &tools, &variables}, rules);

        Json result = request.contains("output") ? play(turn, request.at("output")) : Json::object();
        result["format"] = dialect_.name();
        result["prompt"] = turn.prompt.text;
        result["prompt_controls"] = Json::array();
        for (const Token token : tokenizer_.encode_prompt(turn.prompt.text, turn.prompt.from_request, false)) {
            if (tokenizer_.is_control(token)) result["prompt_controls"].push_back(tokenizer_.bytes(token));
        }
        result["constrained"] = static_cast<bool>(turn.make_constraint);
        for (int i = 0; i < request.value("walks", 0); ++i) result["walks"].push_back(walk(turn));
        return result;
    }

private:
    static std::string source_of(const std::string& name) { return std::string(named_template(name).value_or(name)); }

    /// The output stops at a token that ends generation. U+2060 parts a control token's spelling, and leaves text.
    Json play(const Turn& turn, const std::string& output) {
        Tokens tokens;
        for (const std::string& text : split(output, "\u2060")) {
            for (const Token token : tokenizer_.encode(text, {.parse_special = true})) tokens.push_back(token);
        }
        tokens.erase(std::ranges::find_if(tokens, [&](Token token) { return tokenizer_.ends_generation(token); }),
                     tokens.end());
        Json result = read(turn, tokens);
        const std::unique_ptr<Constraint> constraint = turn.make_constraint ? turn.make_constraint() : nullptr;
        size_t taken = constraint ? 0 : tokens.size();
        while (taken < tokens.size() && allows(constraint->allowed(), tokens[taken]))
            constraint->accept(tokens[taken++]);
        result["taken"] = tokenizer_.decode(std::span(tokens).first(taken));
        result["may_end"] = taken == tokens.size() && (!constraint || allows(constraint->allowed(), 0));
        return result;
    }

    static Texts split(std::string text, std::string_view separator) {
        Texts pieces;
        for (size_t at = 0; (at = text.find(separator)) != std::string::npos; text.erase(0, at + separator.size())) {
            pieces.push_back(text.substr(0, at));
        }
        pieces.push_back(text);
        return pieces;
    }

    /// Favours whole words and markers, so that a walk gets somewhere, and draws no stray byte unless it must.
    Token draw(const TokenMask& mask) {
        std::vector<double> weights(tokenizer_.size());
        for (Token token = 0; std::cmp_less(token, weights.size()); ++token) {
            if (allows(mask, token))
                weights[static_cast<size_t>(token)] = token == 0 || token > 257 ? 20 : token <= 128 ? 1 : 1e-9;
        }
        return std::discrete_distribution<Token>(weights.begin(), weights.end())(random_);
    }

    Json walk(const Turn& turn) {
        const std::unique_ptr<Constraint> constraint = turn.make_constraint ? turn.make_constraint() : nullptr;
        Tokens tokens;
        while (tokens.size() < kLongestWalk) {
            const Token token = draw(constraint ? constraint->allowed() : nullptr);
            if (tokenizer_.ends_generation(token)) break;
            if (constraint) constraint->accept(token);
            tokens.push_back(token);
        }
        Json result = read(turn, tokens);
        result["text"] = tokenizer_.decode(tokens);
        result["ended"] = tokens.size() < kLongestWalk;
        return result;
    }

    /// Hands over the text after each token with a chance of `eagerness`. Returns how many parts came before the end.
    size_t parse(const Turn& turn, const Tokens& tokens, double eagerness, std::vector<TurnPart>& parts) {
        const std::unique_ptr<TurnParser> parser = turn.make_parser();
        std::string text;
        const auto flush = [&] {
            const size_t size = valid_utf8_prefix(text);
            parser->add_text(text.substr(0, size), parts);
            text.erase(0, size);
        };
        for (const Token token : tokens) {
            if (tokenizer_.is_control(token)) {
                flush();
                parser->add_control(tokenizer_.bytes(token), parts);
            } else {
                text += tokenizer_.bytes(token);
                if (std::bernoulli_distribution(eagerness)(random_)) flush();
            }
        }
        flush();
        const size_t early = parts.size();
        parser->finish(parts);
        return early;
    }

    Json read(const Turn& turn, const Tokens& tokens) {
        std::vector<TurnPart> parts;
        const size_t early = parse(turn, tokens, 1, parts);
        const TurnSum sum(parts);
        bool steady = true;
        for (const double eagerness : {0.0, 0.1, 0.5}) {
            std::vector<TurnPart> others;
            parse(turn, tokens, eagerness, others);
            steady = steady && TurnSum(others) == sum;
        }
        Json calls = Json::array();
        for (const auto& [name, arguments] : sum.calls) calls.push_back(Json::array({name, arguments}));
        return {{"content", sum.content},
                {"reasoning", sum.reasoning},
                {"calls", calls},
                {"pieces", std::ranges::count(parts, TurnPart::Kind::kArguments, &TurnPart::kind)},
                {"held", parts.size() - early},
                {"steady", steady}};
    }

    Tokenizer tokenizer_;
    ChatTemplate template_;
    grammar::TokenIndex index_;
    Dialect dialect_;
    std::mt19937 random_{1};
};

}  // namespace
}  // namespace vkserve

int main() {
    using namespace vkserve;
    spdlog::set_default_logger(spdlog::stderr_logger_st("turns"));
    std::string line;
    std::getline(std::cin, line);
    Player player(parse_json(line, "the model"));
    while (std::getline(std::cin, line)) {
        try {
            std::cout << dump_json(player.answer(parse_json(line, "a case"))) << '\n';
        } catch (const Error& error) {
            std::cout << dump_json({{"error", error.what()}}) << '\n';
        }
    }
}
