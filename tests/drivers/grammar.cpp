// drive_grammar [GGUF]: reads a JSON list of cases, and prints what the grammar of each takes and can produce.
//
// A case has "schema" (with "loose" and "notation") or "gbnf", and may have "texts" to try and a number of "walks".

#include <nlohmann/json.hpp>

#include <iostream>
#include <iterator>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/gguf.h"
#include "engine/grammar/gbnf.h"
#include "engine/grammar/masks.h"
#include "engine/grammar/schema.h"
#include "tests/engine/grammar/walks.h"

namespace vkserve::grammar {
namespace {

Notation read_notation(Builder& builder, const Json& fields) {
    Notation notation{.bare_keys = fields.value("bare_keys", false),
                      .compact = fields.value("compact", false),
                      .sorted_keys = fields.value("sorted_keys", false)};
    if (fields.contains("opening")) {
        const std::string closing = fields["closing"];
        notation.strings = {builder.literal(fields.value("opening", "")), builder.literal(closing), {closing}};
    }
    return notation;
}

Json run(const Tokenizer& tokenizer, const TokenIndex& index, const Json& fields, std::mt19937& random) try {
    Builder builder;
    std::vector<std::string> loosened;
    const SchemaOptions options{.notation = read_notation(builder, fields.value("notation", Json::object())),
                                .loosened = fields.value("loose", false) ? &loosened : nullptr};
    const Node root = fields.contains("gbnf") ? add_gbnf(builder, fields.value("gbnf", ""), tokenizer)
                                              : add_schema(builder, fields["schema"], options);
    const ConstraintMaker maker = index.constrain(std::move(builder).build(root));

    Json result{{"loosened", loosened}, {"taken", Json::array()}, {"walks", Json::array()}};
    for (const std::string text : fields.value("texts", Json::array())) {
        result["taken"].push_back(takes(*maker(), tokenizer, tokenizer.encode(text)));
    }
    for (int i = fields.value("walks", 0); i > 0; --i) {
        if (const auto text = random_text(*maker(), tokenizer, random, 600)) {
            if (valid_utf8_prefix(*text) != text->size()) fail("a walk is not UTF-8: {}", printable(*text));
            result["walks"].push_back(*text);
        }
    }
    return result;
} catch (const Error& error) {
    return {{"error", error.what()}};
}

}  // namespace
}  // namespace vkserve::grammar

int main(int argc, char** argv) try {
    using namespace vkserve;
    const Tokenizer tokenizer(argc > 1 ? read_gguf_vocabulary(Gguf(argv[1])) : grammar::small_vocabulary());
    const grammar::TokenIndex index(tokenizer);
    std::mt19937 random(1);
    Json results = Json::array();
    for (const Json& fields : parse_json(std::string(std::istreambuf_iterator<char>(std::cin), {}), "the input")) {
        results.push_back(grammar::run(tokenizer, index, fields, random));
    }
    std::cout << dump_json(results);
} catch (const vkserve::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
