// From libyaml's events to a tree.

#include <yaml.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <new>
#include <set>

#include "engine/base/utf8.h"
#include "server/promote/workload/yaml.h"

namespace vkserve::promote {
namespace {

constexpr size_t kMaxYamlDepth = 100;
constexpr size_t kMaxTreeBytes = size_t{256} << 20;  // with aliases expanded, which can multiply them

std::string text_of(const yaml_char_t* text) { return text != nullptr ? reinterpret_cast<const char*>(text) : ""; }

/// The one thing of JSON's that YAML lacks: a character past U+FFFF that is escaped as a pair of surrogates.
std::string without_surrogates(std::string_view json) {
    constexpr size_t kPairBytes = 12;
    std::string result;
    for (size_t at = 0, size = 0; at < json.size(); at += size) {
        const std::string_view rest = json.substr(at);
        const bool is_pair = (rest.starts_with("\\ud") || rest.starts_with("\\uD")) && rest[3] >= '8';
        size = is_pair ? kPairBytes : (rest.front() == '\\' ? 2 : 1);
        const std::string_view piece = rest.substr(0, size);
        result += is_pair ? Json::parse(fmt::format("\"{}\"", piece)).get<std::string>() : std::string(piece);
    }
    return result;
}

class TreeReader {
public:
    TreeReader(std::string_view text, std::string file)
        : text_(Json::accept(text) ? without_surrogates(text) : std::string(text)),
          file_(std::make_shared<const std::string>(std::move(file))) {
        if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
        yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text_.data()), text_.size());
    }
    TreeReader(const TreeReader&) = delete;
    TreeReader& operator=(const TreeReader&) = delete;
    ~TreeReader() {
        yaml_event_delete(&event_);
        yaml_parser_delete(&parser_);
    }

    YamlNode read_document() {
        advance();  // to the stream's start
        if (advance() != YAML_DOCUMENT_START_EVENT) fail("{}: it is empty", *file_);
        advance();
        YamlNode root = read_node(0);
        advance();
        if (advance() != YAML_STREAM_END_EVENT) here().refuse("a second document begins, and only one is allowed");
        return root;
    }

private:
    struct Anchored {
        YamlNode node;
        size_t bytes;
        size_t height;
    };

    [[nodiscard]] YamlNode here() const { return {.file = file_, .line = event_.start_mark.line + 1}; }

    yaml_event_type_t advance() {
        yaml_event_delete(&event_);
        if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
        if (parser_.problem == nullptr) throw std::bad_alloc();
        size_t line = parser_.problem_mark.line;
        if (parser_.error == YAML_READER_ERROR)
            line = std::ranges::count(text_.substr(0, parser_.problem_offset), '\n');
        const std::string context = parser_.context == nullptr ? ""
                                                               : fmt::format(", {} from line {}", parser_.context,
                                                                             parser_.context_mark.line + 1);
        fail("{}: line {}: this is not valid YAML: {}{}", *file_, line + 1, parser_.problem, context);
    }

    void spend(size_t bytes, size_t depth) {
        bytes_ += bytes;
        deepest_ = std::max(deepest_, depth);
        if (bytes_ > kMaxTreeBytes) here().refuse("the file takes over {} MiB once it is read", kMaxTreeBytes >> 20);
        if (depth > kMaxYamlDepth) here().refuse("this is nested more than {} levels deep", kMaxYamlDepth);
    }

    /// From the current event to the node's last.
    YamlNode read_node(size_t depth) {
        if (event_.type == YAML_ALIAS_EVENT) return read_alias(depth);
        const size_t bytes_before = bytes_;
        const size_t deepest_before = std::exchange(deepest_, depth);
        spend(sizeof(YamlNode), depth);
        YamlNode node = here();
        const auto anchor_of = [&node](const auto& start) {
            if (start.tag != nullptr) node.refuse("tags are not supported; put text that begins with ! in quotes");
            return text_of(start.anchor);
        };
        std::string anchor;
        if (event_.type == YAML_SCALAR_EVENT) {
            const auto& scalar = event_.data.scalar;
            anchor = anchor_of(scalar);
            spend(scalar.length, depth);
            node.spelling.assign(reinterpret_cast<const char*>(scalar.value), scalar.length);
            node.is_plain = scalar.style == YAML_PLAIN_SCALAR_STYLE;
        } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
            anchor = anchor_of(event_.data.sequence_start);
            node.kind = YamlNode::Kind::kList;
            while (advance() != YAML_SEQUENCE_END_EVENT) node.children.push_back(read_node(depth + 1));
        } else {
            anchor = anchor_of(event_.data.mapping_start);
            read_members(node, depth + 1);
        }
        if (!anchor.empty()) {
            anchors_[anchor] = {node, bytes_ - bytes_before, deepest_ - depth};
            spend(anchors_[anchor].bytes, depth);
        }
        deepest_ = std::max(deepest_, deepest_before);
        return node;
    }

    YamlNode read_alias(size_t depth) {
        const std::string name = text_of(event_.data.alias.anchor);
        const auto found = anchors_.find(name);
        if (found == anchors_.end()) here().refuse("no anchor &{} has ended before this alias", printable(name));
        spend(found->second.bytes, depth + found->second.height);
        return found->second.node;
    }

    void read_members(YamlNode& map, size_t depth) {
        map.kind = YamlNode::Kind::kMap;
        std::set<std::string> keys;
        while (advance() != YAML_MAPPING_END_EVENT) {
            const YamlNode key = read_node(depth);
            if (key.kind != YamlNode::Kind::kScalar) key.refuse("a key must be text");
            if (key.is_plain && key.spelling == "<<") key.refuse("merging with << is not supported");
            if (!keys.insert(key.spelling).second) key.refuse("'{}' is given twice", printable(key.spelling));
            advance();
            YamlNode& value = map.children.emplace_back(read_node(depth));
            value.key = key.spelling;
            value.line = key.line;
            if (value.kind != YamlNode::Kind::kList) continue;
            spend(value.children.size() * key.spelling.size(), depth);
            for (YamlNode& item : value.children) item.key = key.spelling;
        }
    }

    std::string text_;
    std::shared_ptr<const std::string> file_;
    yaml_parser_t parser_{};
    yaml_event_t event_{};
    std::map<std::string, Anchored> anchors_;
    size_t bytes_ = 0;
    size_t deepest_ = 0;  // within the node being read
};

}  // namespace

YamlNode parse_yaml(std::string_view text, std::string file) {
    return TreeReader(text, std::move(file)).read_document();
}

}  // namespace vkserve::promote
