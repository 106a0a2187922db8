// Any bytes are refused with an Error, or are a GGUF file whose tensors decode and whose vocabulary tokenizes.

#include "engine/files/gguf.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "engine/text/tokenizer.h"

namespace vkserve {
namespace {

/// The path of a file in memory that holds these bytes until the next call.
std::string as_file(const uint8_t* data, size_t size) {
    static const int file = memfd_create("fuzz", 0);
    const auto length = static_cast<ssize_t>(size);
    if (ftruncate(file, length) != 0 || pwrite(file, data, size, 0) != length) std::abort();
    return fmt::format("/proc/self/fd/{}", file);
}

void decode_tensors(const Gguf& file) {
    for (const FileTensor& tensor : file.tensors().all()) {
        uint64_t count = 1;
        for (const uint64_t dim : tensor.dims) count *= dim;
        if (tensor.format->row_bytes(count) != tensor.bytes.size()) std::abort();
        const std::vector<std::byte> bytes(tensor.bytes.begin(), tensor.bytes.end());  // a mapping has no guard zones
        std::vector<float> values(count);
        tensor.format->decode(bytes.data(), values);
    }
}

void tokenize(const Gguf& file) {
    const Tokenizer tokenizer(read_gguf_vocabulary(file));
    const std::vector<Token> tokens = tokenizer.encode("<s>ab a é1\n<t>", {.add_special = true, .parse_special = true});
    for (const Token token : tokens) {
        if (token < 0 || static_cast<size_t>(token) >= tokenizer.size()) std::abort();
    }
    static_cast<void>(tokenizer.decode(tokens));
}

}  // namespace
}  // namespace vkserve

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    try {
        const vkserve::Gguf file(vkserve::as_file(data, size));
        vkserve::decode_tensors(file);
        vkserve::tokenize(file);
    } catch (const vkserve::Error&) {
        return 0;
    }
    return 0;
}
