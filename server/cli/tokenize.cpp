#include "server/cli/tokenize.h"

#include <fmt/ranges.h>

#include <array>
#include <cstdio>
#include <string>
#include <system_error>

#include "engine/base/error.h"
#include "engine/files/gguf.h"
#include "engine/text/tokenizer.h"

namespace vkserve::cli {
namespace {

std::string read_standard_input() {
    std::string text;
    std::array<char, 1 << 16> buffer{};
    while (std::feof(stdin) == 0) {
        text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stdin));
        if (std::ferror(stdin) != 0) fail("cannot read standard input");
    }
    return text;
}

}  // namespace

void run_tokenize(const std::filesystem::path& model) {
    std::error_code unreadable;  // opening the file reports it
    const Tokenizer tokenizer(is_directory(model, unreadable)
                                  ? read_folder_vocabulary(model)
                                  : read_gguf_vocabulary(Gguf(model, Gguf::Scope::kMetadata)));
    fmt::print("{}\n", fmt::join(tokenizer.encode(read_standard_input(), {.parse_special = true}), " "));
}

}  // namespace vkserve::cli
