#include "engine/files/tensor_set.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve {
namespace {

/// Far more than any file holds, and small enough that sums and products of sizes cannot overflow.
constexpr uint64_t kMaxExtent = uint64_t{1} << 48;

}  // namespace

uint64_t TensorSet::byte_size(const MappedFile& file, const FileTensor& tensor) {
    uint64_t values = 1;
    for (const uint64_t dim : tensor.dims) {
        if (dim == 0 || dim > kMaxExtent / values) {
            fail("{}: tensor {} has the impossible shape {}", file.name(), printable(tensor.name), tensor.dims);
        }
        values *= dim;
    }
    const uint64_t columns = tensor.dims.empty() ? 1 : tensor.dims.front();
    if (columns % tensor.format->block_values != 0) {
        fail("{}: tensor {} has rows of {} values, but {} needs a multiple of {}", file.name(), printable(tensor.name),
             columns, tensor.format->name, tensor.format->block_values);
    }
    return tensor.format->row_bytes(values);
}

void TensorSet::add_file(MappedFile file, uint64_t data_start, std::vector<Entry> entries) {
    const MappedFile& kept = files_.emplace_back(std::move(file));
    std::ranges::stable_sort(entries, {}, &Entry::offset);
    uint64_t previous_end = 0;
    for (auto& [tensor, offset] : entries) {
        if (offset > kMaxExtent) {
            fail("{}: tensor {} has the impossible offset {}", kept.name(), printable(tensor.name), offset);
        }
        const uint64_t begin = data_start + offset;
        const uint64_t end = begin + byte_size(kept, tensor);
        if (end > kept.bytes().size()) {
            fail("{}: the file is truncated or damaged: it has {} bytes, but tensor {} ends at byte {}", kept.name(),
                 kept.bytes().size(), printable(tensor.name), end);
        }
        if (begin < previous_end) {
            fail("{}: tensors {} and {} overlap", kept.name(), printable(tensors_.back().name), printable(tensor.name));
        }
        if (!index_by_name_.emplace(tensor.name, tensors_.size()).second) {
            fail("{}: tensor {} appears twice in the model", kept.name(), printable(tensor.name));
        }
        previous_end = end;
        tensor.bytes = kept.bytes().subspan(begin, end - begin);
        tensors_.push_back(std::move(tensor));
    }
}

const FileTensor* TensorSet::find(std::string_view name) const {
    const auto found = index_by_name_.find(name);
    return found == index_by_name_.end() ? nullptr : &tensors_[found->second];
}

void TensorSet::release(std::span<const std::byte> range) const {
    for (const MappedFile& file : files_) file.release(range);
}

}  // namespace vkserve
