// drive_tensors PATH: prints a line for each tensor of a GGUF file or of safetensors: name, format, dims and bytes.

#include <fmt/ranges.h>

#include "engine/base/error.h"
#include "engine/files/gguf.h"
#include "engine/files/safetensors.h"

namespace {

void print(const vkserve::TensorSet& tensors) {
    for (const vkserve::FileTensor& tensor : tensors.all()) {
        fmt::print("{} {} {} {:02x}\n", tensor.name, tensor.format->name, fmt::join(tensor.dims, "x"),
                   fmt::join(tensor.bytes, ""));
    }
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2) vkserve::fail("usage: drive_tensors PATH");
    const std::filesystem::path path = argv[1];
    if (path.extension() == ".gguf") {
        print(vkserve::Gguf(path).tensors());
    } else {
        print(vkserve::read_safetensors(path));
    }
} catch (const vkserve::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
}
