#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "engine/base/constraint.h"
#include "server/api/backend.h"
#include "server/api/field.h"

namespace vkserve::api {

inline constexpr size_t kMaxSchemaBytes = size_t{1} << 20;  // as compact JSON; also of a grammar, and of all tools

/// What a request holds its output to: one of these, or neither.
struct OutputFormat {
    std::shared_ptr<const Json> schema;
    std::string grammar;  // GBNF
};

/// Reads `response_format` and the other fields that do its job. A request may have only one of them.
OutputFormat read_output_format(const Field& body);

/// Binds the whole of a plain completion to the request's format, if it has one.
ConstraintMaker read_constraint(const Field& body, const Backend& backend);

void check_schema_size(const Field& field);

}  // namespace vkserve::api
