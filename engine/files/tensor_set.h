#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/files/mapped_file.h"
#include "engine/quant/format.h"

namespace vkserve {

/// A tensor as a file stores it.
struct FileTensor {
    std::string name;
    const Format* format = nullptr;
    std::vector<uint64_t> dims;        // innermost first in every kind of file: {columns, rows}
    std::span<const std::byte> bytes;  // exactly what `format` and `dims` call for; may be unaligned
};

/// The tensors of one model, and the mapped files that hold them. Moving it leaves their bytes where they are.
class TensorSet {
public:
    /// A tensor as a file's header declares it, not yet checked.
    struct Entry {
        FileTensor tensor;  // without its bytes
        uint64_t offset;    // from the start of the file's data
    };

    /// The size of the data that `tensor` calls for. Fails, naming `file`, if its shape is impossible.
    static uint64_t byte_size(const MappedFile& file, const FileTensor& tensor);

    /// Takes over `file`. Fails unless the entries lie inside it and apart, and their names are new.
    void add_file(MappedFile file, uint64_t data_start, std::vector<Entry> entries);

    [[nodiscard]] std::span<const MappedFile> files() const { return files_; }
    [[nodiscard]] std::span<const FileTensor> all() const { return tensors_; }

    /// Null if there is none.
    [[nodiscard]] const FileTensor* find(std::string_view name) const;

    /// Drops a part of a tensor's bytes from memory, as MappedFile::release does.
    void release(std::span<const std::byte> range) const;

private:
    std::vector<MappedFile> files_;
    std::vector<FileTensor> tensors_;
    std::map<std::string, size_t, std::less<>> index_by_name_;
};

}  // namespace vkserve
