// time_masks MODEL: how long grammars take to compile, and their masks to find, with a model's vocabulary.
// docs/structured-output.md has the method.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>
#include <numeric>

#include "engine/base/error.h"
#include "engine/files/gguf.h"
#include "engine/grammar/gbnf.h"
#include "engine/grammar/masks.h"
#include "engine/grammar/schema.h"

namespace vkserve::grammar {
namespace {

constexpr int kRounds = 20;

constexpr std::string_view kProse =
    "The night train leaves Zürich at 21:40 and reaches Hamburg shortly before eight. Book a couchette early, since "
    "they sell out (about 59 euros), and ask for the lower berth. Breakfast is included; the dining car is not open.";

struct Case {
    std::string name;
    std::function<Node(Builder&)> add;
    std::string text;  // that the grammar takes
};

Case schema_case(std::string name, std::string_view schema, std::string_view value) {
    return {std::move(name),
            [parsed = parse_json(schema, "a schema")](Builder& builder) { return add_schema(builder, parsed); },
            dump_json(parse_json(value, "a value"), 2)};
}

Case string_case(std::string name, std::string_view keywords) {
    return schema_case(std::move(name), fmt::format(R"({{"type": "string", {}}})", keywords), dump_json(kProse));
}

constexpr std::string_view kOrderSchema = R"({
    "$defs": {"Line": {"type": "object", "required": ["sku", "quantity", "price"], "properties": {
        "sku": {"type": "string", "pattern": "^[A-Z]{3}-\\d{4}$"}, "title": {"type": "string", "maxLength": 80},
        "quantity": {"type": "integer", "minimum": 1, "maximum": 999}, "price": {"type": "number", "exclusiveMinimum": 0}}}},
    "type": "object", "required": ["id", "placed", "status", "lines"], "properties": {
        "id": {"type": "string", "format": "uuid"}, "placed": {"type": "string", "format": "date-time"},
        "email": {"type": "string", "format": "email"}, "status": {"enum": ["open", "paid", "shipped"]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}, "minItems": 1},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}}})";

constexpr std::string_view kOrder = R"({
    "id": "3f2b8c1e-9a4d-4e7f-b1c2-5d6e7f8a9b0c", "placed": "2024-02-29T13:05:00Z", "email": "orders.desk@example.com",
    "status": "paid", "lines": [{"sku": "TEA-0042", "title": "Green tea, loose leaf, 250 g", "quantity": 3, "price": 7.95},
                                {"sku": "POT-1100", "title": "Cast iron teapot with strainer", "quantity": 1, "price": 42}],
    "note": "Leave it with the neighbour at number 12 if nobody is in."})";

constexpr std::string_view kJsonGbnf = R"(
root   ::= object
value  ::= object | array | string | "-"? [0-9]+ ("." [0-9]+)? | "true" | "false" | "null"
object ::= "{" space (string ":" space value ("," space string ":" space value)*)? space "}"
array  ::= "[" space (value ("," space value)*)? space "]"
string ::= "\"" ([^"\\\x00-\x1F] | "\\" ["\\/bfnrt])* "\""
space  ::= [ \n]{0,20})";

/// Free text in which a call to one of 30 tools may start at any point.
Node add_tools(Builder& builder) {
    static const Json schema = parse_json(kOrderSchema, "a schema");
    std::vector<Node> calls;
    for (int tool = 0; tool < 30; ++tool) {
        const Node name = builder.literal(fmt::format("\n{{\"name\": \"order_{}\", \"arguments\": ", tool));
        calls.push_back(builder.sequence({name, add_schema(builder, schema), builder.literal("}\n</tool_call>")}));
    }
    const Node call = builder.sequence({builder.literal("<tool_call>"), builder.choice(calls)});
    return builder.sequence({builder.text_without({"<tool_call>"}), builder.optional(call)});
}

std::vector<Case> list_cases(const Tokenizer& tokenizer) {
    const std::string order = dump_json(parse_json(kOrder, "a value"));
    return {
        schema_case("order", kOrderSchema, kOrder),
        schema_case("any object", R"({"type": "object"})", kOrder),
        string_case("maxLength 250", R"("maxLength": 250)"),
        string_case("maxLength 100000", R"("maxLength": 100000)"),
        string_case("pattern of a line", R"("pattern": "^[A-Z].{0,300}$")"),
        string_case("pattern of words", R"("pattern": "^\\S+( \\S+){0,60}$")"),
        {"JSON in GBNF", [&](Builder& builder) { return add_gbnf(builder, kJsonGbnf, tokenizer); }, order},
        {"text and 30 tools", add_tools,
         fmt::format("{}<tool_call>\n{{\"name\": \"order_7\", \"arguments\": {}}}\n</tool_call>", kProse, order)},
    };
}

/// The CPU time of this thread in microseconds, which other programs disturb less than they do the clock.
double now() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return 1e6 * time.tv_sec + 1e-3 * time.tv_nsec;
}

/// Without the space that SentencePiece puts in front.
std::vector<Token> encode(const Tokenizer& tokenizer, const std::string& text) {
    std::vector<Token> tokens = tokenizer.encode("\n" + text);
    tokens.erase(tokens.begin(), tokens.begin() + tokenizer.encode("\n").size());
    return tokens;
}

void measure(const Case& test, const Tokenizer& tokenizer, const TokenIndex& index) {
    const std::vector<Token> tokens = encode(tokenizer, test.text);
    std::vector<double> compiles;
    std::vector<double> steps;
    for (int round = 0; round < kRounds; ++round) {
        const double start = now();
        Builder builder;
        const Node root = test.add(builder);
        const auto constraint = index.constrain(std::move(builder).build(root))();
        compiles.push_back(now() - start);
        for (const Token token : tokens) {
            const double before = now();
            const TokenMask mask = constraint->allowed();
            constraint->accept(token);
            steps.push_back(now() - before);
            if (((*mask)[token / 32] >> (token % 32) & 1) == 0)
                fail("the mask of '{}' lacks token {}", test.name, token);
        }
    }
    std::ranges::sort(compiles);
    std::ranges::sort(steps);
    fmt::print("| {} | {:.1f} | {:.0f} | {:.0f} | {:.0f} |\n", test.name, compiles[kRounds / 2] / 1000,
               std::reduce(steps.begin(), steps.end()) / steps.size(), steps[steps.size() * 99 / 100], steps.back());
}

}  // namespace
}  // namespace vkserve::grammar

int main(int argc, char** argv) try {
    using namespace vkserve;
    if (argc != 2) fail("usage: time_masks MODEL");
    const std::filesystem::path model = argv[1];
    const Tokenizer tokenizer(is_directory(model) ? read_folder_vocabulary(model) : read_gguf_vocabulary(Gguf(model)));

    const double start = grammar::now();
    const grammar::TokenIndex index(tokenizer);
    grammar::Builder builder;
    const grammar::Node empty = builder.literal("");
    static_cast<void>(index.constrain(std::move(builder).build(empty)));
    fmt::print("{} tokens, indexed in {:.0f} ms\n\n", tokenizer.size(), (grammar::now() - start) / 1000);

    fmt::print("| Grammar | Compile, ms | Mean, µs | 99th percentile, µs | Most, µs |\n|---|---|---|---|---|\n");
    for (const auto& test : grammar::list_cases(tokenizer)) grammar::measure(test, tokenizer, index);
} catch (const vkserve::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
