#include "server/api/read/output_format.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/grammar/gbnf.h"
#include "engine/grammar/schema.h"

namespace vkserve::api {
namespace {

OutputFormat of_schema(Json schema) { return {.schema = std::make_shared<const Json>(std::move(schema))}; }

OutputFormat read_schema(const Field& field) {
    return of_schema(field.json() == true ? Json::object() : field.object());
}

/// vLLM also takes a schema as JSON text.
OutputFormat read_guided_json(const Field& field) {
    return field.json().is_string() ? of_schema(parse_json(field.string(), "'guided_json'")) : read_schema(field);
}

OutputFormat read_grammar(const Field& field) { return {.grammar = field.string()}; }

/// OpenAI puts the schema in `json_schema`; llama-server also takes it beside the type, and with either type.
OutputFormat read_response_format(const Field& field) {
    if (field.object().empty()) return {};
    const Field type = field["type"];
    const Field inner = field["json_schema"]["schema"];
    const Field outer = field["schema"];
    if (inner && outer) outer.reject("cannot stand beside another schema");
    const Field& schema = outer ? outer : inner;
    if (type.string() == "json_schema") return read_schema(schema);
    if (type.string() == "json_object") {
        return schema.json().empty() ? of_schema({{"type", "object"}}) : read_schema(schema);
    }
    if (type.string() != "text") type.reject("must be text, json_object or json_schema");
    if (schema) schema.reject("needs the type json_schema");
    return {};
}

struct Source {
    const char* field;
    OutputFormat (*read)(const Field&);
};

constexpr Source kSources[] = {
    {"response_format", read_response_format}, {"json_schema", read_schema},
    {"guided_json", read_guided_json},         {"grammar", read_grammar},
    {"guided_grammar", read_grammar},
};

}  // namespace

OutputFormat read_output_format(const Field& body) {
    OutputFormat chosen;
    const char* chosen_field = nullptr;
    for (const Source& source : kSources) {
        const Field field = body[source.field];
        if (!field) continue;
        check_schema_size(field);
        OutputFormat format = source.read(field);
        if (!format.schema && format.grammar.empty()) continue;
        if (chosen_field != nullptr) field.reject(fmt::format("cannot be enforced beside '{}'", chosen_field));
        chosen = std::move(format);
        chosen_field = source.field;
    }
    return chosen;
}

ConstraintMaker read_constraint(const Field& body, const Backend& backend) {
    const OutputFormat format = read_output_format(body);
    if (!format.schema && format.grammar.empty()) return {};
    grammar::Builder builder;
    const grammar::Node root = format.schema ? grammar::add_schema(builder, *format.schema)
                                             : grammar::add_gbnf(builder, format.grammar, backend.tokenizer);
    return backend.token_index.constrain(std::move(builder).build(root));
}

void check_schema_size(const Field& field) {
    if (dump_json(field.json()).size() <= kMaxSchemaBytes) return;
    field.reject(fmt::format("is over the limit of {} MiB", kMaxSchemaBytes >> 20));
}

}  // namespace vkserve::api
