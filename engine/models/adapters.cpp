#include "engine/models/adapters.h"

#include <algorithm>
#include <cmath>

#include "engine/base/integers.h"
#include "engine/base/utf8.h"
#include "engine/models/binder.h"

namespace vkserve::models {
namespace {

constexpr uint32_t kRankUnit = 32;  // which every matrix kernel takes whole

/// One adapter's change to one segment, and its place in the joined matrices.
struct LowRankPair {
    StoredMatrix down;
    StoredMatrix up;
    float scale = 1;
    uint32_t first_rank = 0;
    uint32_t first_output = 0;
};

StoredMatrix join_downs(const std::vector<LowRankPair>& pairs, uint32_t rank, uint32_t columns) {
    return compute_matrix(rank, columns, [=](std::span<float> joined) {
        for (const LowRankPair& pair : pairs) {
            std::ranges::copy(decode(pair.down), &joined[size_t{pair.first_rank} * columns]);
        }
    });
}

StoredMatrix join_ups(const std::vector<LowRankPair>& pairs, uint32_t outputs, uint32_t rank) {
    return compute_matrix(outputs, rank, [=](std::span<float> joined) {
        for (const LowRankPair& pair : pairs) {
            const Vector values = decode(pair.up);
            for (size_t i = 0; i < values.size(); ++i) {
                const size_t output = pair.first_output + i / pair.up.columns;
                joined[output * rank + pair.first_rank + i % pair.up.columns] = pair.scale * values[i];
            }
        }
    });
}

void check_adapter(const Gguf& file, const Description& description) {
    const auto text = [&](std::string_view key) { return file.find<std::string_view>(key).value_or(""); };
    if (text("general.type") != "adapter" || text("adapter.type") != "lora") {
        fail("{}: this is not a LoRA adapter", file.name());
    }
    if (text("general.architecture") != description.architecture->name) {
        fail("{}: the adapter is for \"{}\", but the model is a {}", file.name(),
             printable(text("general.architecture")), description.architecture->name);
    }
    if (description.kind != FileKind::kGguf) fail("{}: an adapter needs a model in GGUF", file.name());
    if (constexpr std::string_view kTrigger = "adapter.alora.invocation_tokens"; file.has(kTrigger)) {
        fail("{}: {} is not supported", file.name(), kTrigger);
    }
}

}  // namespace

Adapters::Adapters(std::span<const AdapterChoice> choices, const Description& description) {
    for (const AdapterChoice& choice : choices) {
        const auto file = std::make_shared<const Gguf>(choice.path);
        check_adapter(*file, description);
        const float alpha = file->find<float>("adapter.lora.alpha").value_or(0);
        if (!std::isfinite(alpha * choice.scale)) fail("{}: the adapter's scale is not finite", file->name());
        adapters_.push_back({file, choice.scale, alpha});
    }
}

StoredMatrix Adapters::take(const Gguf& file, const std::string& name, uint32_t rows, uint32_t columns) {
    const FileTensor* tensor = require_tensor(file.tensors(), file.name(), name, {columns, rows});
    used_.insert(tensor);
    return {tensor->format, rows, columns, tensor->bytes};
}

std::vector<Projection> Adapters::bind(std::span<const Target> targets, uint32_t columns) {
    std::vector<LowRankPair> pairs;
    uint32_t ranks = 0;
    uint32_t outputs = 0;
    for (const Target& target : targets) {
        for (const auto& [file, scale, alpha] : adapters_) {
            const FileTensor* down = file->tensors().find(target.tensor + ".lora_a");
            if (down == nullptr) continue;
            const uint64_t stated = down->dims.size() > 1 ? down->dims[1] : 1;
            const uint32_t rank =
                check_range(file->name(), "rank", std::min<uint64_t>(stated, UINT32_MAX), kMaxAdapterRank);
            pairs.push_back({.down = take(*file, down->name, rank, columns),
                             .up = pick_rows(take(*file, target.tensor + ".lora_b", target.rows, rank), target.pick),
                             .scale = alpha == 0 ? scale : scale * alpha / static_cast<float>(rank),
                             .first_rank = ranks,
                             .first_output = outputs});
            ranks += rank;
        }
        outputs += target.pick.count(target.rows);
    }
    if (pairs.empty()) return {};
    ranks = round_up(ranks, kRankUnit);
    return {{.segments = {join_downs(pairs, ranks, columns)}}, {.segments = {join_ups(pairs, outputs, ranks)}}};
}

void Adapters::ignore(std::string_view start) {
    for (const Adapter& adapter : adapters_) {
        for (const FileTensor& tensor : adapter.file->tensors().all()) {
            if (tensor.name.starts_with(start)) used_.insert(&tensor);
        }
    }
}

void Adapters::refuse_unused() const {
    for (const Adapter& adapter : adapters_) {
        for (const FileTensor& tensor : adapter.file->tensors().all()) {
            if (used_.contains(&tensor)) continue;
            fail("{}: the tensor \"{}\" cannot be applied: only the plain matrices of the model's layers take adapters",
                 adapter.file->name(), printable(tensor.name));
        }
    }
}

std::vector<std::shared_ptr<const TensorSet>> Adapters::files() const {
    std::vector<std::shared_ptr<const TensorSet>> all;
    all.reserve(adapters_.size());
    for (const Adapter& adapter : adapters_) all.emplace_back(adapter.file, &adapter.file->tensors());
    return all;
}

}  // namespace vkserve::models
