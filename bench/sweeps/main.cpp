// Times the tilings of the fast kernels on the shapes of real models, to inform engine/gpu/tiling.cpp.

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "bench/sweeps/sweeps.h"
#include "engine/base/error.h"

namespace vkserve::gpu::sweeps {
namespace {

constexpr const char* kUsage = R"(usage: sweep_kernels DEVICE[:PROFILE] WHAT SIZE...

  WHAT       SIZE
  MODEL      TOKENS         the products of llama3-8b, qwen2.5-7b, gemma3-12b, qwen3.5-27b or tiny
  FORMAT     TOKENS         those of llama3-8b, with all weights in a format such as IQ2_XS
  experts    TOKENS         the matrix products of three models' experts
  blocks     TOKENS         their whole blocks, for a few tokens
  attention  SEQUENCES,ROWS,DEPTH[,HEADS,KV_HEADS,HEAD_SIZE]
  delta      VALUE_HEADS,SEQUENCES,ROWS)";

std::vector<uint32_t> numbers_in(const std::string& list) {
    std::vector<uint32_t> numbers;
    std::istringstream stream(list);
    for (std::string number; std::getline(stream, number, ',');) numbers.push_back(std::stoul(number));
    return numbers;
}

const Format* format_named(std::string_view name) {
    const auto found = std::ranges::find(all_formats(), name, &Format::name);
    return found == all_formats().end() ? nullptr : *found;
}

void sweep(const std::vector<std::string>& words) {
    if (words.size() < 3) fail("{}", kUsage);
    const size_t colon = words[0].find(':');
    const auto executor =
        open_executor(words[0].substr(0, colon), colon == std::string::npos ? "" : words[0].substr(colon + 1));
    const std::string& what = words[1];
    Counts counts;
    for (const std::string& word : std::span(words).subspan(2)) {
        const std::vector<uint32_t> size = numbers_in(word);
        if (what == "attention" && (size.size() == 3 || size.size() == 6)) {
            const ops::Heads heads = size.size() == 6 ? ops::Heads{size[3], size[4], size[5]} : ops::Heads{32, 8, 128};
            sweep_attention(*executor, size[0], size[1], size[2], heads);
        } else if (what == "delta" && size.size() == 3) {
            sweep_delta(*executor, size[0], size[1], size[2]);
        } else if (size.size() == 1) {
            counts.push_back(size[0]);
        } else {
            fail("{}", kUsage);
        }
    }
    if (counts.empty()) return;
    if (what == "experts") return sweep_experts(*executor, counts);
    if (what == "blocks") return sweep_expert_blocks(*executor, counts);
    const Format* format = format_named(what);
    if (!sweep_products(*executor, format != nullptr ? "llama3-8b" : what, format, counts)) fail("{}", kUsage);
}

}  // namespace
}  // namespace vkserve::gpu::sweeps

int main(int argc, char** argv) {
    try {
        vkserve::gpu::sweeps::sweep({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
    }
}
