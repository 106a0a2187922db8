// Runs one op on the reference, for the `run_op` fixture of tests/engine/ops.
//
//   drive_ops OP FOLDER [FIELD=NUMBER...]
//
// Each file in the folder is the region of that name, and is written back after the run. A field that is not given
// keeps its default. To add an op, give it an entry in kOps.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>

#include "engine/base/error.h"
#include "engine/ops/host_executor.h"
#include "engine/ops/reference.h"

namespace {

using namespace vkserve;
using namespace vkserve::ops;

class Fields {
public:
    Fields(Executor& executor, std::filesystem::path folder, std::span<char*> numbers)
        : executor_(executor), folder_(std::move(folder)) {
        for (const std::string text : numbers) {
            const size_t equals = text.find('=');
            numbers_[text.substr(0, equals)] = std::stod(text.substr(equals + 1));
            unused_.insert(text.substr(0, equals));
        }
        for (const auto& file : std::filesystem::directory_iterator(folder_)) {
            const Region region = regions_[file.path().filename()] = executor.allocate(file.file_size());
            std::ifstream(file.path(), std::ios::binary).read(row_of<char>(region, 0, 0).data(), region.bytes);
            unused_.insert(file.path().filename());
        }
    }

    /// Sets a number, a flag, an enumerator or a region, if it was given.
    template <typename T>
    void read(const std::string& name, T& field) {
        if (unused_.erase(name) == 0) return;
        if constexpr (std::is_same_v<T, Region>) {
            field = regions_.at(name);
        } else {
            field = static_cast<T>(numbers_.at(name));
        }
    }

    /// By its GGUF type.
    void read(const std::string& name, const Format*& format) { format = find_format(get<uint32_t>(name)); }

    void read(const std::string& name, Matrix& matrix) {
        matrix = executor_.load(*get<const Format*>(name + "_format"), get<uint32_t>(name + "_rows"),
                                get<uint32_t>(name + "_columns"), bytes_of(get<Region>(name)));
    }

    /// Present if its epsilon is given.
    void read(const std::string& name, std::optional<RmsNorm>& norm) {
        if (!numbers_.contains(name + "_epsilon")) return;
        norm = {get<Region>(name + "_weight"), get<float>(name + "_epsilon")};
    }

    void read(const std::string& name, Table& table) {
        table = {{}, get<Region>(name), get<uint32_t>(name + "_rows"), get<uint32_t>(name + "_width")};
        if (numbers_.contains(name + "_type")) table.type = get<CacheType>(name + "_type");
    }

    void read(const std::string& name, Batches& batches) {
        batches = {get<uint32_t>(name + "_outer"), get<uint32_t>(name + "_inner")};
    }

    void read(const std::string& name, View& view) {
        const auto stride = [&](int axis) { return get<uint32_t>(fmt::format("{}_stride{}", name, axis)); };
        view = {get<Region>(name),
                get<uint32_t>(name + "_first"),
                {stride(0), stride(1), stride(2), stride(3)},
                get<Batches>(name)};
    }

    void read(const std::string& name, Slide& slide) {
        read(name + "_inputs", slide.inputs);
        read(name + "_taps", slide.taps);
        read(name + "_stride", slide.stride);
        read(name + "_padding", slide.padding);
        read(name + "_dilation", slide.dilation);
    }

    /// Its members go by their own names.
    void read(const std::string& /*name*/, Patches& patches) {
        patches = {get<Region>("images"), get<uint32_t>("count"), get<uint32_t>("channels"),
                   get<Slide>("depth"),   get<Slide>("height"),   get<Slide>("width")};
    }

    template <typename T>
    T get(const std::string& name) {
        T field{};
        read(name, field);
        return field;
    }

    void finish() const {
        if (!unused_.empty()) fail("the op has no field {}", *unused_.begin());
        for (const auto& [name, region] : regions_) {
            std::ofstream(folder_ / name, std::ios::binary).write(row_of<char>(region, 0, 0).data(), region.bytes);
        }
    }

private:
    Executor& executor_;
    std::filesystem::path folder_;
    std::map<std::string, double> numbers_;
    std::map<std::string, Region> regions_;
    std::set<std::string> unused_;
};

/// Reads each member from the field that `names`, a list with commas, has in its place. A dot becomes an underscore.
void read_members(Fields& fields, std::string names, auto&... members) {
    const auto next_name = [&] {
        const size_t start = names.find("op.") + 3;
        const size_t end = std::min(names.find(',', start), names.size());
        std::string name = names.substr(start, end - start);
        names.erase(0, end);
        std::ranges::replace(name, '.', '_');
        return name;
    };
    (fields.read(next_name(), members), ...);
}

#define OP(Type, ...)                                     \
    {#Type, [](Fields& fields) -> Op {                    \
         Type op;                                         \
         read_members(fields, #__VA_ARGS__, __VA_ARGS__); \
         return op;                                       \
     }}

const std::map<std::string, Op (*)(Fields&)> kOps{
    OP(GetRows, op.table, op.indices, op.out, op.rows),
    OP(SetRows, op.table, op.indices, op.in, op.rows),
    OP(LayerNorm, op.weight, op.bias, op.epsilon, op.in, op.out, op.rows, op.width),
    OP(Blend, op.norm, op.row_scales, op.in_scale, op.scale, op.soft_cap, op.in, op.addend, op.out, op.rows, op.heads,
       op.width, op.stride),
    OP(SoftMax, op.scale, op.mask, op.sinks, op.in, op.out, op.rows, op.width, op.heads, op.queries),
    OP(Glu, op.activation, op.limit, op.up_offset, op.gate, op.up, op.out, op.rows, op.width, op.stride, op.up_stride),
    OP(TopK, op.in, op.indices, op.values, op.rows, op.width, op.k),
    OP(BatchedMatmul, op.format, op.a, op.b, op.out, op.batches, op.rows, op.outputs, op.columns),
    OP(Route, op.gating, op.gates_chosen, op.renormalises, op.scale, op.selection_bias, op.logits, op.ids, op.weights,
       op.rows, op.experts, op.used),
    OP(ExpertMatmul, op.weights, op.bias, op.ids, op.shared_input, op.in, op.out, op.rows, op.experts, op.used,
       op.scales),
    OP(SumExperts, op.residual, op.weights, op.in, op.out, op.rows, op.used, op.width),
    OP(RotateAndCache, op.heads.query, op.heads.kv, op.heads.size, op.pairing, op.frequencies, op.qkv, op.queries,
       op.cache.keys, op.cache.values, op.cache.places, op.cache.page_lists, op.rows, op.axes, op.coordinates,
       op.query_norm, op.key_norm),
    OP(Attention, op.heads.query, op.heads.kv, op.heads.size, op.scale, op.queries, op.cache.keys, op.cache.values,
       op.cache.places, op.cache.page_lists, op.runs, op.out, op.rows, op.run_count, op.causal, op.window, op.soft_cap,
       op.sinks),
    OP(DeltaNet, op.shape.key_heads, op.shape.value_heads, op.shape.head_size, op.shape.taps, op.taps, op.decays,
       op.step_bias, op.norm.weight, op.norm.epsilon, op.in, op.runs, op.run_states, op.states, op.out, op.rows,
       op.run_count),
    OP(Im2Col, op.patches, op.halves, op.out),
    OP(Conv2d, op.patches, op.filters, op.half_weights, op.weights, op.bias, op.out),
    OP(Pool2d, op.patches, op.pooling, op.out),
};

}  // namespace

int main(int argc, char** argv) {
    try {
        const std::unique_ptr<Executor> reference = make_reference_executor();
        Fields fields(*reference, argv[2], {argv + 3, argv + argc});
        reference->run(reference->compile({kOps.at(argv[1])(fields)}));
        fields.finish();
    } catch (const Error& error) {
        fmt::print(stderr, "{}", error.what());
        return 1;
    }
}
