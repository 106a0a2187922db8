#include "server/promote/workload/workload.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/files/digest.h"
#include "engine/files/json_file.h"
#include "engine/files/mapped_file.h"
#include "engine/files/text_file.h"
#include "engine/gpu/audit.h"
#include "engine/grammar/schema.h"
#include "server/promote/workload/pictures.h"
#include "server/promote/workload/yaml.h"

namespace vkserve::promote {
namespace {

constexpr std::string_view kDefaultWorkload =
#include "default_workload.inc"
    ;

constexpr uint32_t kWorkloadVersion = 1;
constexpr size_t kMaxRequests = 1000;
constexpr size_t kMaxIdBytes = 100;
constexpr double kMostBudget = 1e9;

/// The spelling that `known` has for it.
std::string one_of(std::string_view given, std::string_view what, const std::vector<std::string>& known) {
    const auto found = std::ranges::find(known, ascii_lowercase(given), ascii_lowercase);
    if (found == known.end()) fail("there is no {} '{}'; there are {}", what, printable(given), fmt::join(known, ", "));
    return *found;
}

std::string op_named(std::string_view name) {
    static const std::vector<std::string> names = selftest::op_names();
    return one_of(name, "op", names);
}

std::string format_named(std::string_view name) {
    std::vector<std::string> names;
    for (const Format* format : all_formats()) names.emplace_back(format->name);
    return one_of(name, "type", names);
}

/// Gives an error of `work` the node's place.
auto at_line(const YamlNode& node, const auto& work) {
    try {
        return work();
    } catch (const Error& error) {
        node.refuse("{}", error.what());
    }
}

/// Empty if the map lacks the key.
std::string name_under(const YamlNode& map, std::string_view key, std::string (*settle)(std::string_view)) {
    const YamlNode* node = map.find(key);
    if (node == nullptr) return {};
    const std::string& text = node->text();
    return at_line(*node, [&] { return settle(text); });
}

std::vector<std::string> texts_under(const YamlNode& map, std::string_view key) {
    std::vector<std::string> texts;
    for (const YamlNode& item : map.each(key)) texts.push_back(item.text());
    return texts;
}

selftest::Selection read_selftest(const YamlNode& node) {
    node.expect_keys("a self-test", {"op", "format", "case"});
    if (node.find("op") == nullptr) node.refuse("'op' is missing");
    selftest::Selection selection{.ops = {name_under(node, "op", op_named)}, .texts = texts_under(node, "case")};
    if (node.find("format") != nullptr) selection.formats = {name_under(node, "format", format_named)};
    if (selftest::select_cases(selection).empty()) node.refuse("no case of the self-test matches this");
    return selection;
}

/// As Requirement::op has them.
std::string required_ops(const YamlNode& node) {
    const YamlNode* choice = node.find("any_op");
    if (choice == nullptr) return name_under(node, "op", op_named);
    if (node.find("op") != nullptr) choice->refuse("give 'op' or 'any_op', not both");
    std::vector<std::string> ops;
    for (const YamlNode& item : node.each("any_op")) {
        const std::string& name = item.text();
        ops.push_back(at_line(item, [&] { return op_named(name); }));
    }
    return fmt::to_string(fmt::join(ops, "|"));
}

Requirement read_requirement(const YamlNode& node) {
    node.expect_keys("a requirement of coverage", {"op", "any_op", "type", "shader", "from"});
    Requirement wanted{.op = required_ops(node),
                       .type = ascii_lowercase(name_under(node, "type", format_named)),
                       .shader = name_under(node, "shader", ascii_lowercase),
                       .source = name_under(node, "from", [](std::string_view name) {
                           return one_of(name, "source",
                                         {std::string(sources::kRequests), std::string(sources::kSelftest)});
                       })};
    if (wanted.op.empty() && wanted.shader.empty()) node.refuse("a requirement of coverage needs an op or a shader");
    const auto is_it = [&](const gpu::ShaderCode& code) {
        return wanted.shader == code.name || wanted.shader == family_of(code.name);
    };
    // No error, as the other build may have it.
    if (!wanted.shader.empty() && std::ranges::none_of(gpu::workload_shaders(), is_it)) {
        spdlog::warn("{}: this build has no shader '{}'", node.at("shader").place(), printable(wanted.shader));
    }
    return wanted;
}

/// Two runs must give the same single answer.
void check_repeatable(const YamlNode& node, const Json& body) {
    const auto refuse = [&](std::string_view key, std::string_view reason) {
        (node.find(key) != nullptr ? node.at(key) : node).refuse("'{}' {}", key, reason);
    };
    for (const char* key : {"n", "n_cmpl"}) {
        const Json& choices = json_member(body, key);
        if (!choices.is_null() && choices != 1) refuse(key, "must be 1, as one answer is recorded");
    }
    const Json& seed = json_member(body, "seed");
    const bool samples = body.contains("temperature") && body["temperature"] != 0;
    const bool is_taken_out = body.contains("seed") && seed.is_null();
    if (seed == -1 || seed == UINT32_MAX || (samples && is_taken_out))
        refuse("seed", "asks for a random seed, so no two runs would agree");
    const Json& patience = json_member(body, "t_max_predict_ms");
    if (patience.is_number() && patience > 0) refuse("t_max_predict_ms", "makes the answer depend on the speed");
    if (!json_member(body, "response_fields").empty()) refuse("response_fields", "would hide what is to be recorded");
}

class WorkloadReader {
public:
    explicit WorkloadReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

    Workload read(const YamlNode& root) && {
        const YamlNode* version = root.find("version");
        if (version != nullptr && version->count(1, UINT32_MAX) > kWorkloadVersion) {
            version->refuse("this build reads workloads up to version {}", kWorkloadVersion);
        }
        root.expect_keys("a workload", {"version", "repetitions", "clients", "requests", "selftest", "coverage"});
        if (const YamlNode* node = root.find("repetitions")) workload_.repetitions = node->count(1, 1000);
        if (const YamlNode* node = root.find("clients")) workload_.clients = node->count(1, 256);
        for (const YamlNode& node : root.each("requests")) workload_.requests.push_back(read_request(node));
        if (workload_.requests.empty()) root.refuse("a workload needs at least one entry under 'requests'");
        for (const YamlNode& node : root.each("selftest")) workload_.selftests.push_back(read_selftest(node));
        for (const YamlNode& node : root.each("coverage")) workload_.coverage.push_back(read_requirement(node));
        return std::move(workload_);
    }

private:
    WorkloadRequest read_request(const YamlNode& node) {
        node.expect_keys("a request", {"id", "path", "body", "expect"});
        WorkloadRequest request{.id = node.at("id").text(), .place = node.place(), .body = json_of(node.at("body"))};
        if (printable(request.id, kMaxIdBytes) != request.id) {
            node.at("id").refuse("an id is one line of at most {} bytes", kMaxIdBytes);
        }
        if (!ids_.insert(request.id).second) node.at("id").refuse("another request has the id '{}'", request.id);
        if (ids_.size() > kMaxRequests) node.refuse("a workload has at most {} requests", kMaxRequests);
        if (!request.body.is_object()) node.at("body").refuse("'body' must be a map of the request's fields");
        check_repeatable(node.at("body"), request.body);

        const YamlNode* path = node.find("path");
        const std::string name = path != nullptr ? path->text() : usual_path(request.body);
        request.route = at_line(path != nullptr ? *path : node, [&] { return &route_at(name); });
        if (const YamlNode* expect = node.find("expect")) request.criteria = read_criteria(*expect, *request.route);
        return request;
    }

    Criteria read_criteria(const YamlNode& node, const Route& route) {
        if (route.generates) {
            node.expect_keys("'expect'", {"contains", "not_contains", "pattern", "schema", "tool", "max_first_token_ms",
                                          "max_total_ms", "min_tokens_per_second", "sign_off"});
        } else {
            node.expect_keys("'expect', for embeddings,", {"max_total_ms"});
        }
        const auto budget = [&node](std::string_view key) {
            const YamlNode* given = node.find(key);
            return given != nullptr ? std::optional(given->number(0, kMostBudget)) : std::nullopt;
        };
        Criteria criteria{.contains = texts_under(node, "contains"),
                          .not_contains = texts_under(node, "not_contains"),
                          .schema = schema_under(node, "schema"),
                          .most_first_token_ms = budget("max_first_token_ms"),
                          .most_total_ms = budget("max_total_ms"),
                          .least_tokens_per_second = budget("min_tokens_per_second"),
                          .sign_off = texts_under(node, "sign_off")};
        for (const YamlNode& item : node.each("pattern")) {
            const std::string& source = item.text();
            criteria.patterns.push_back(at_line(item, [&] { return Pattern(source); }));
        }
        for (const YamlNode& item : node.each("tool")) {
            const bool is_name = item.kind == YamlNode::Kind::kScalar;
            if (!is_name) item.expect_keys("'tool'", {"name", "arguments"});
            criteria.calls.push_back({(is_name ? item : item.at("name")).text(), schema_under(item, "arguments")});
        }
        return criteria;
    }

    /// Compiling it finds every keyword that is broken or not supported, whatever the answer will be.
    std::optional<Json> schema_under(const YamlNode& map, std::string_view key) {
        const YamlNode* node = map.find(key);
        if (node == nullptr) return std::nullopt;
        Json schema = json_of(*node);
        grammar::Builder builder;
        at_line(*node, [&] { return grammar::add_schema(builder, schema); });
        return std::make_optional<Json>(std::move(schema));
    }

    Json json_of(const YamlNode& node) {
        if (node.kind == YamlNode::Kind::kScalar) return node.scalar_value();
        if (node.kind == YamlNode::Kind::kList) {
            Json list = Json::array();
            for (const YamlNode& item : node.children) list.push_back(json_of(item));
            return list;
        }
        for (const char* key : {"$text", "$json", "$image", "$image_base64"}) {
            if (node.find(key) == nullptr) continue;
            node.expect_keys("a map that names a file", {key});
            return std::string_view(key).starts_with("$image") ? picture_of(node.at(key)) : content_of(node.at(key));
        }
        Json::object_t object;
        object.reserve(node.children.size());
        for (const YamlNode& member : node.children) object.emplace_back(member.key, json_of(member));
        return object;
    }

    Json content_of(const YamlNode& node) {
        const std::string& name = node.text();
        return at_line(node, [&] {
            const std::string text = read_text_file(workload_.paths.emplace_back(folder_ / name));
            workload_.files[name] = sha256(text);
            return node.key == "$text" ? Json(text) : parse_json(text, printable(name));
        });
    }

    Json picture_of(const YamlNode& node) {
        const std::string& name = node.text();
        const MappedFile file = at_line(node, [&] { return MappedFile(workload_.paths.emplace_back(folder_ / name)); });
        workload_.files[name] = sha256(file.bytes());
        try {
            return node.key == "$image" ? picture_url(file.text()) : picture_base64(file.text());
        } catch (const Error& error) {
            node.refuse("{}: {}", printable(name), error.what());
        }
    }

    std::filesystem::path folder_;
    Workload workload_;
    std::set<std::string> ids_;
};

}  // namespace

Workload read_workload(const std::filesystem::path& path) {
    const std::string text = path.empty() ? std::string(kDefaultWorkload) : read_text_file(path);
    const YamlNode root = parse_yaml(text, path.empty() ? "the default workload" : printable_path(path));
    Workload workload = WorkloadReader(path.parent_path()).read(root);
    workload.hash = sha256(text);
    return workload;
}

Requirement parse_op_requirement(std::string_view text) {
    const size_t colon = text.find(':');
    return {op_named(text.substr(0, colon)),
            colon == std::string_view::npos ? "" : ascii_lowercase(format_named(text.substr(colon + 1)))};
}

}  // namespace vkserve::promote
