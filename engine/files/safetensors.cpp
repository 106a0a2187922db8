#include "engine/files/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/files/json_file.h"

namespace vkserve {
namespace {

constexpr size_t kMaxRank = 8;

std::vector<uint64_t> read_sizes(const MappedFile& file, const std::string& name, const Json& entry, const char* key) {
    const Json& list = json_member(entry, key);
    if (!list.is_array() || list.size() > kMaxRank || !std::ranges::all_of(list, &Json::is_number_unsigned)) {
        fail("{}: the {} of tensor {} should be a list of at most {} sizes", file.name(), key, printable(name),
             kMaxRank);
    }
    return list.get<std::vector<uint64_t>>();
}

const Format* read_format(const MappedFile& file, const std::string& name, const Json& entry) {
    const Json& type = json_member(entry, "dtype");
    if (type == "F32") return &formats::f32;
    if (type == "F16") return &formats::f16;
    if (type == "BF16") return &formats::bf16;
    fail("{}: tensor {} has the type {}, which is not supported; these are: F32 F16 BF16", file.name(), printable(name),
         printable(dump_json(type)));
}

TensorSet::Entry read_entry(const MappedFile& file, const std::string& name, const Json& entry) {
    FileTensor tensor{name, read_format(file, name, entry), read_sizes(file, name, entry, "shape")};
    std::ranges::reverse(tensor.dims);
    const std::vector<uint64_t> offsets = read_sizes(file, name, entry, "data_offsets");
    const uint64_t size = TensorSet::byte_size(file, tensor);
    if (offsets.size() != 2 || offsets[1] - offsets[0] != size) {
        fail("{}: the data_offsets of tensor {} do not span the {} bytes that its shape calls for", file.name(),
             printable(name), size);
    }
    return {std::move(tensor), offsets[0]};
}

/// Older checkpoints of BERT hold the integers 0, 1, 2... as a tensor.
bool is_counting_table(std::string_view name) { return name.ends_with("embeddings.position_ids"); }

/// A file is the size of its header, the header in JSON, and the data.
void add_file(TensorSet& tensors, const std::filesystem::path& path) {
    MappedFile file(path);
    refuse_failed_download(file);
    uint64_t header_bytes = 0;
    const std::string_view rest = file.text().substr(std::min(sizeof(header_bytes), file.text().size()));
    if (!rest.starts_with('{')) {
        fail("{}: this is not a safetensors file: it starts with \"{}\"", file.name(), printable(file.text(), 16));
    }
    std::memcpy(&header_bytes, file.bytes().data(), sizeof(header_bytes));
    if (header_bytes > std::min(rest.size(), kMaxJsonFileBytes)) {
        fail("{}: the file is truncated or damaged: its header claims {} bytes", file.name(), header_bytes);
    }

    const Json header = parse_json(rest.substr(0, header_bytes), file.name() + ": the header", kJsonFileLimits);
    std::vector<TensorSet::Entry> entries;
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
        if (name != "__metadata__" && !is_counting_table(name)) entries.push_back(read_entry(file, name, entry));
    }
    tensors.add_file(std::move(file), sizeof(header_bytes) + header_bytes, std::move(entries));
}

bool is_plain_file_name(const Json& name) {
    return name.is_string() &&
           name.get_ref<const std::string&>().find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

void add_shards(TensorSet& tensors, const std::filesystem::path& index_path) {
    const Json index = read_json_file(index_path);
    const Json& weight_map = json_member(index, "weight_map");
    if (!weight_map.is_object()) fail("{}: it has no weight_map", printable_path(index_path));
    std::set<std::string> added;
    for (const auto& [name, shard] : weight_map.get_ref<const Json::object_t&>()) {
        if (!is_plain_file_name(shard)) {
            fail("{}: {} is not the name of a file beside it", printable_path(index_path), printable(dump_json(shard)));
        }
        const auto& file_name = shard.get_ref<const std::string&>();
        if (added.insert(file_name).second) add_file(tensors, index_path.parent_path() / file_name);
        if (tensors.find(name) == nullptr && !is_counting_table(name)) {
            fail("{}: it lists tensor {}, which {} lacks", printable_path(index_path), printable(name),
                 printable(file_name));
        }
    }
}

}  // namespace

TensorSet read_safetensors(const std::filesystem::path& path) {
    const std::filesystem::path single = path / "model.safetensors";
    const std::filesystem::path index = path / "model.safetensors.index.json";
    TensorSet tensors;
    std::error_code unreadable;  // opening the file reports it
    if (!is_directory(path, unreadable)) {
        add_file(tensors, path);
    } else if (exists(single, unreadable)) {
        add_file(tensors, single);
    } else if (exists(index, unreadable)) {
        add_shards(tensors, index);
    } else {
        fail("{}: this directory has neither model.safetensors nor model.safetensors.index.json", printable_path(path));
    }
    return tensors;
}

}  // namespace vkserve
