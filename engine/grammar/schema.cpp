#include "engine/grammar/schema.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "engine/grammar/schema/compiler.h"
#include "engine/grammar/schema/validation.h"

namespace vkserve::grammar {
namespace {

/// A loosened schema leaves this much room, so that the others of its grammar can at least take any value.
constexpr size_t kReservedSize = kMaxGrammarSize / 4;

Node add_satisfiable(Builder& builder, const Json& schema, const SchemaOptions& options, bool rescue) {
    const Node mark = builder.mark();
    const Node root = SchemaCompiler(builder, schema, options, rescue).compile();
    if (!builder.can_match(root, mark)) fail("no value satisfies the schema");
    return root;
}

/// Any value, or any of the schema's type if it plainly has one. This is cheap, and is done even if the budget is
/// spent.
Node add_any_value(Builder& builder, const Json& schema, const SchemaOptions& options) {
    Json plain = Json::object();
    for (const char* name : {"object", "array", "string"}) {
        if (const Json* type = member(schema, "type"); type != nullptr && *type == name) plain["type"] = name;
    }
    const Budget left = std::exchange(builder.budget(), Budget(kMaxBuildWork, "the notation is too complex"));
    const Node root = add_satisfiable(builder, plain, {.notation = options.notation}, false);
    builder.budget() = left;
    return root;
}

}  // namespace

Node add_schema(Builder& builder, const Json& schema, const SchemaOptions& options) {
    if (options.loosened == nullptr) return add_satisfiable(builder, schema, options, false);

    const Node mark = builder.mark();
    const size_t notes = options.loosened->size();
    std::string reason;
    const Allowance allowance(builder.budget(), builder.budget().left() / 2);
    for (const bool rescue : {false, true}) {
        try {
            const Node root = add_satisfiable(builder, schema, options, rescue);
            if (builder.size() > kMaxGrammarSize - kReservedSize) fail("the grammar is too large");
            return root;
        } catch (const Error& error) {
            if (!rescue) reason = error.what();
            builder.forget(mark);
            options.loosened->resize(notes);
        }
    }
    options.loosened->push_back("the whole schema is left out: " + reason);
    return add_any_value(builder, schema, options);
}

bool satisfies(const Json& value, const Json& schema) {
    Budget budget(kMaxBuildWork, "the value takes too much work to check");
    Reader reader(schema, budget);
    const Validity validity = validate(reader, Terms{{&schema}}, value);
    if (validity.refuted || !validity.doubt) return !validity.refuted;
    fail("'{}' cannot be checked: {}", validity.doubt->site.keyword, validity.doubt->reason);
}

}  // namespace vkserve::grammar
