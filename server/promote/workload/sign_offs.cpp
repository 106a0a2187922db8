#include "server/promote/workload/sign_offs.h"

#include "engine/base/strings.h"
#include "engine/files/mapped_file.h"
#include "engine/files/text_file.h"
#include "server/promote/workload/yaml.h"

namespace vkserve::promote {

std::vector<SignOff> read_sign_offs(const std::filesystem::path& path) {
    constexpr size_t kHashDigits = 64;
    const YamlNode root = parse_yaml(read_text_file(path), printable_path(path));
    if (root.kind != YamlNode::Kind::kList) root.refuse("the file must be a list, with '- ' before each sign-off");
    std::vector<SignOff> all;
    for (const YamlNode& node : root.children) {
        node.expect_keys("a sign-off", {"request", "output", "by", "approved", "note"});
        const std::string hash = ascii_lowercase(node.at("output").text());
        if (hash.size() != kHashDigits || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
            node.at("output").refuse("'output' takes the output's hash, which has {} hexadecimal digits", kHashDigits);
        }
        const YamlNode* approved = node.find("approved");
        all.push_back(
            {node.at("request").text(), hash, node.at("by").text(), approved == nullptr || approved->boolean()});
    }
    return all;
}

}  // namespace vkserve::promote
