// drive_tokenizer MODEL: reads a JSON list of texts, and prints what the model's tokenizer makes of them.

#include <nlohmann/json.hpp>

#include <iostream>
#include <iterator>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/files/gguf.h"
#include "engine/text/tokenizer.h"

namespace vkserve {
namespace {

Json describe(const Tokenizer& tokenizer, const Json& texts) {
    Json results = Json::array();
    for (const Json& entry : texts) {
        const auto& text = entry.get_ref<const std::string&>();
        const std::vector<Token> ids = tokenizer.encode(text, {.parse_special = true});
        results.push_back({{"ids", ids},
                           {"added", tokenizer.encode(text, {.add_special = true, .parse_special = true})},
                           {"as_text", tokenizer.encode(text)},
                           {"decoded", tokenizer.decode(ids)}});
    }
    return {{"results", std::move(results)},
            {"end_tokens", std::vector(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end())},
            {"chat_template", tokenizer.vocabulary().chat_template}};
}

}  // namespace
}  // namespace vkserve

int main(int argc, char** argv) try {
    using namespace vkserve;
    if (argc != 2) fail("usage: drive_tokenizer MODEL");
    const std::filesystem::path model = argv[1];
    const Tokenizer tokenizer(is_directory(model) ? read_folder_vocabulary(model) : read_gguf_vocabulary(Gguf(model)));
    const std::string input(std::istreambuf_iterator<char>(std::cin), {});
    std::cout << dump_json(describe(tokenizer, parse_json(input, "the input")));
} catch (const vkserve::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
