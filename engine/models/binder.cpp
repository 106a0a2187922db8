#include "engine/models/binder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::models {
namespace {

// Old checkpoints hold this table, which follows from config.json and which transformers does not read either.
constexpr std::string_view kDerivedSuffix = ".rotary_emb.inv_freq";

}  // namespace

const FileTensor* require_tensor(const TensorSet& tensors, std::string_view file, const std::string& name,
                                 std::vector<uint64_t> dims) {
    const FileTensor* tensor = tensors.find(name);
    if (tensor == nullptr) fail("{}: the tensor {} is missing", file, name);
    std::vector<uint64_t> found = tensor->dims;
    while (found.size() > dims.size() && found.back() == 1) found.pop_back();
    while (dims.size() > found.size() && dims.back() == 1) dims.pop_back();
    if (found != dims) {
        fail("{}: the tensor {} is {}, but the model's sizes call for {}", file, name,
             fmt::join(found.rbegin(), found.rend(), " x "), fmt::join(dims.rbegin(), dims.rend(), " x "));
    }
    return tensor;
}

Binder::Binder(const TensorSet& tensors, const Description& description, const OpenOptions& options, std::string file)
    : tensors_(tensors),
      is_gguf_(description.kind == FileKind::kGguf),
      quantize_(options.quantize),
      adapters_(options.adapters, description),
      file_(std::move(file)) {}

std::string Binder::full_name(Name name, std::string_view suffix) const {
    return fmt::format("{}{}{}{}", prefix_, spell(name), suffix.empty() ? "" : ".", suffix);
}

const FileTensor* Binder::find(Name name, std::string_view suffix) const {
    return tensors_.find(full_name(name, suffix));
}

const FileTensor& Binder::take(Name name, std::string_view suffix, std::vector<uint64_t> dims) {
    return **used_.insert(require_tensor(tensors_, file_, full_name(name, suffix), std::move(dims))).first;
}

StoredMatrix Binder::matrix(Name name, uint32_t rows, uint32_t columns) {
    const FileTensor& tensor = take(name, "weight", {columns, rows});
    return {tensor.format, rows, columns, tensor.bytes};
}

StoredMatrix Binder::filters(Name name, std::string_view suffix, uint32_t count, uint32_t channels, uint32_t side) {
    const FileTensor& tensor = take(name, suffix, {side, side, channels, count});
    return {tensor.format, count, channels * side * side, tensor.bytes};
}

StoredMatrix Binder::scaled_matrix(Name name, uint32_t rows, uint32_t columns) {
    StoredMatrix found = matrix(name, rows, columns);
    if (has(name, "scale")) found.scale = vector(name, {1}, "scale").front();
    if (has(name, "input_scale")) take(name, "input_scale", {1});
    return found;
}

StoredMatrix Binder::shrink(const StoredMatrix& matrix) const {
    return quantize_ != nullptr ? quantize(matrix, *quantize_) : matrix;
}

StoredMatrix Binder::shrink_table(const StoredMatrix& table) const {
    return quantize_ != nullptr ? quantize(table, formats::q8_0) : table;
}

Vector Binder::vector(Name name, std::vector<uint64_t> dims, std::string_view suffix) {
    const FileTensor& tensor = take(name, suffix, std::move(dims));
    Vector values(tensor.bytes.size() / tensor.format->block_bytes * tensor.format->block_values);
    tensor.format->decode(tensor.bytes.data(), values);
    return values;
}

Vector Binder::vector_if_any(Name name, std::vector<uint64_t> dims, std::string_view suffix) {
    return has(name, suffix) ? vector(name, std::move(dims), suffix) : Vector();
}

/// With zeros for those that are absent; empty if all are.
Vector Binder::joined_biases(const std::vector<Segment>& segments) {
    Vector joined;
    const auto is_wanted = [&](const Segment& segment) { return segment.needs_bias || has(segment.name, "bias"); };
    if (std::ranges::none_of(segments, is_wanted)) return joined;
    for (const Segment& segment : segments) {
        const Vector values = is_wanted(segment) ? vector(segment.name, {segment.rows}, "bias") : Vector(segment.rows);
        for (uint32_t i = 0; i < segment.pick.count(segment.rows); ++i)
            joined.push_back(values[segment.pick.source(i)]);
    }
    return joined;
}

Projection Binder::projection(Vector norm, const std::vector<Segment>& segments, uint32_t columns) {
    Projection bound{.norm = std::move(norm)};
    std::vector<Adapters::Target> targets;
    for (const Segment& segment : segments) {
        const auto read = segment.is_scaled ? &Binder::scaled_matrix : &Binder::matrix;
        const StoredMatrix rows = pick_rows((this->*read)(segment.name, segment.rows, columns), segment.pick);
        bound.segments.push_back(segment.stays_exact ? rows : shrink(rows));
        targets.push_back({full_name(segment.name, "weight"), segment.rows, segment.pick});
    }
    bound.bias = joined_biases(segments);
    bound.adapter = adapters_.bind(targets, columns);
    if (!bound.adapter.empty()) bound.adapter.front().norm = bound.norm;
    return bound;
}

ExpertProjection Binder::experts(Name name, uint32_t count, uint32_t rows, uint32_t columns) {
    const FileTensor& tensor = take(name, "weight", {columns, rows, count});
    if (has(name, "input_scale")) take(name, "input_scale", {count});
    return {.weights = shrink({tensor.format, count * rows, columns, tensor.bytes}),
            .bias = vector_if_any(name, {rows, count}, "bias"),
            .scales = vector_if_any(name, {count}, "scale")};
}

void Binder::ignore(std::string_view start) {
    const std::string full = prefix_ + std::string(start);
    for (const FileTensor& tensor : tensors_.all()) {
        if (tensor.name.starts_with(full)) used_.insert(&tensor);
    }
    adapters_.ignore(full);
}

void Binder::refuse_unused() const {
    for (const FileTensor& tensor : tensors_.all()) {
        if (used_.contains(&tensor) || tensor.name.ends_with(kDerivedSuffix)) continue;
        fail("{}: the tensor \"{}\" has no place in this architecture, and leaving it out could change the results",
             file_, printable(tensor.name));
    }
    adapters_.refuse_unused();
}

}  // namespace vkserve::models
