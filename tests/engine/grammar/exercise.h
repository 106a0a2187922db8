#pragma once

// What the fuzzers and the mutation test do with an input. An Error is a fair answer; any other exception is a fault.

#include <nlohmann/json.hpp>

#include <stdexcept>

#include "engine/grammar/gbnf.h"
#include "engine/grammar/masks.h"
#include "engine/grammar/schema.h"
#include "tests/engine/grammar/walks.h"

namespace vkserve::grammar {

inline const Tokenizer& small_tokenizer() {
    static const Tokenizer tokenizer(small_vocabulary());
    return tokenizer;
}

/// Only a limit may stop a walk: a mask is never empty, and whatever it allows is accepted.
inline std::optional<std::string> walk_once(std::shared_ptr<const Grammar> grammar) {
    static const TokenIndex index(small_tokenizer());
    std::mt19937 random(1);
    try {
        return random_text(*index.constrain(std::move(grammar))(), small_tokenizer(), random, 24);
    } catch (const Error& error) {
        if (std::string_view(error.what()).starts_with("the grammar is too ambiguous")) return {};
        throw std::logic_error(error.what());
    }
}

/// Returns whether the text is a grammar.
inline bool exercise_gbnf(std::string_view text) try {
    Builder builder;
    const Node root = add_gbnf(builder, text, small_tokenizer());
    walk_once(std::move(builder).build(root));
    return true;
} catch (const Error&) {
    return false;
}

/// Returns whether the text is JSON. If so it must compile when it may be loosened, and give only JSON.
inline bool exercise_schema(std::string_view text) {
    Json schema;
    try {
        schema = parse_json(text, "the schema");
    } catch (const Error&) {
        return false;
    }
    std::vector<std::string> loosened;
    for (const bool is_loose : {true, false}) {
        std::optional<std::string> value;
        try {
            Builder builder;
            const Node root = add_schema(builder, schema, {.loosened = is_loose ? &loosened : nullptr});
            value = walk_once(std::move(builder).build(root));
        } catch (const Error& error) {
            if (is_loose || loosened.empty()) throw std::logic_error(error.what());
        }
        if (value && !Json::accept(*value)) throw std::logic_error("not JSON: " + *value);
    }
    return true;
}

}  // namespace vkserve::grammar
