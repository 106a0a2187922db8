#include "server/promote/report.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/base/strings.h"
#include "engine/files/digest.h"
#include "engine/files/json_file.h"
#include "engine/files/mapped_file.h"
#include "server/promote/report_fields.h"

namespace vkserve::promote {
namespace {

constexpr std::string_view kReportKind = "vkserve validation report";

/// The verdicts go by the list, and a reader of the file by the word.
void check_status(const ShaderValidation& validation) {
    const bool agrees = validation.violations.empty() ? validation.status == "clean" || validation.status == "not run"
                                                      : validation.status == "violations";
    if (agrees) return;
    fail(".shader_validation.status is '{}', with {} violations", printable(validation.status),
         validation.violations.size());
}

}  // namespace

std::string_view shader_of(std::string_view kernel) { return kernel.substr(0, kernel.find(' ')); }

std::string_view family_of(std::string_view shader) { return shader.substr(0, shader.find('.')); }

bool has_part(std::string_view joined, std::string_view part) {
    return std::ranges::count(split_trimmed(joined, '+'), part) > 0;
}

bool Requirement::is_met_by(const Reached& reached) const {
    const std::string_view module = shader_of(reached.kernel);
    const auto ran = [&reached](std::string_view one) { return has_part(reached.op, one); };
    return (op.empty() || std::ranges::any_of(split_trimmed(op, '|'), ran)) &&
           (type.empty() || has_part(reached.type, type)) &&
           (shader.empty() || shader == module || shader == family_of(module)) &&
           (source.empty() ? reached.source != sources::kLoading : reached.source == source);
}

std::string Requirement::name() const {
    std::vector<std::string> words{op, type, shader, source.empty() ? "" : "from " + source};
    std::erase(words, "");
    return fmt::to_string(fmt::join(words, " "));
}

// Stored sign-offs depend on this never changing.
std::string Output::hash() const {
    Json list = Json::array({text, reasoning});
    for (const Call& call : calls) list.push_back(Json::array({call.name, call.arguments}));
    return sha256(dump_json(list));
}

std::string Output::transcript() const {
    if (!error.empty()) return "[error] " + error;
    if (!embeddings.empty())
        return fmt::format("[embeddings: {} of {} values]", embeddings.size(), embeddings[0].size());
    std::string all = reasoning.empty() ? text : fmt::format("[reasoning] {}\n[answer] {}", reasoning, text);
    for (const Call& call : calls)
        all += fmt::format("{}[call] {} {}", all.empty() ? "" : "\n", call.name, call.arguments);
    return all;
}

Json report_json(const Report& report) {
    Json json{{"format", kReportKind}, {"format_version", kReportVersion}};
    json.update(encode(report));
    return json;
}

Report read_report(const std::filesystem::path& path) {
    const Json json = read_json_file(path);
    const std::string file = printable_path(path);
    if (json_member(json, "format") != Json(kReportKind)) fail("{} is not a report of `vkserve validate`", file);
    const Json& version = json_member(json, "format_version");
    if (!version.is_number_unsigned() || version == 0) fail("{}: format_version must be a number from 1 on", file);
    if (version > kReportVersion) {
        fail("{} has format version {}, and this build reads up to {}: compare with the newer build", file,
             dump_json(version), kReportVersion);
    }
    try {
        auto report = decode<Report>(json);
        check_status(report.shader_validation);
        return report;
    } catch (const Error& error) {
        fail("{}: {}", file, error.what());
    }
}

}  // namespace vkserve::promote
