// The flags of `validate`, which also takes those of `serve`, and of `compare`.

#include <algorithm>
#include <cctype>

#include "engine/base/strings.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"
#include "server/promote/workload/workload.h"

namespace vkserve::cli {
namespace {

/// The address goes into the report, so it may hold nothing secret.
std::string to_base_url(std::string text) {
    if (!text.starts_with("http://") && !text.starts_with("https://"))
        fail("takes an address such as http://HOST:8080");
    if (text.find_first_of("@?#") != std::string::npos)
        fail("takes no password and no query; give a key with --api-key");
    text.erase(text.find_last_not_of('/') + 1);
    if (text.ends_with("/v1")) text.resize(text.size() - 3);
    return text;
}

std::string to_vuid(std::string_view text) {
    const bool is_number =
        text.size() == 5 && std::ranges::all_of(text, [](unsigned char c) { return std::isdigit(c); });
    const std::string lower = ascii_lowercase(text);
    if (is_number || lower.starts_with("vuid-") || lower.starts_with("unassigned-") || lower.starts_with("warning-")) {
        return std::string(text);
    }
    fail("takes a whole VUID or its five digits, such as 06315, not '{}'", printable(text));
}

/// Repeated flags add up.
template <typename T>
Reader items_into(std::vector<T>& setting, auto convert) {
    return [&setting, convert](const std::string& list) {
        const std::vector<std::string_view> items = split_trimmed(list, ',');
        if (items.empty()) fail("is empty");
        for (const std::string_view item : items) setting.emplace_back(convert(item));
    };
}

promote::Requirement to_op(std::string_view text) {
    try {
        return promote::parse_op_requirement(text);
    } catch (const Error& error) {
        fail("takes OP or OP:TYPE, and {}", error.what());
    }
}

Flag threshold_flag(std::string name, std::string_view help, double& setting, double least) {
    return {std::move(name), "", "X", fmt::format("{}; default: {}", help, setting),
            [&setting, least](const std::string& text) { setting = to_number<double>(text, least, 1e6); }};
}

}  // namespace

Flags validate_flags(Options& options) {
    ValidateOptions& validate = options.validate;
    return {
        {"--out", "", "PATH", "Write the report to this file; - prints it in place of the summary",
         path_into(validate.out)},
        {"--workload", "", "PATH", "Requests and criteria, in YAML or JSON; default: a few chats",
         path_into(validate.workload)},
        {"--url", "", "URL", "Take outputs and times from this running server, with --api-key and --alias",
         [&validate](const std::string& text) { validate.url = to_base_url(text); }},
        {"--request-timeout", "", "SECONDS",
         fmt::format("For each answer; default: {}", validate.request_timeout.count()),
         [&validate](const std::string& text) {
             validate.request_timeout = std::chrono::seconds(to_number<uint32_t>(text, 1, 86'400));
         }},
    };
}

Flags compare_flags(Options& options) {
    CompareOptions& compare = options.compare;
    promote::Policy& policy = compare.policy;
    return {
        {"--allow", "", "NAME,...", "Accept an intended difference, such as driver; or server, or no-validation",
         items_into(policy.allowed, std::identity())},
        {"--vuid", "", "VUID,...", "The message that the candidate is said to fix", items_into(policy.vuids, to_vuid)},
        {"--vuid-op", "", "OP[:TYPE],...", "The ops that it concerns", items_into(policy.vuid_ops, to_op)},
        {"--sign-off", "", "PATH", "People's approvals of outputs, in YAML or JSON", path_into(compare.sign_offs)},
        threshold_flag("--max-drift", "Of any log probability", policy.limits.greatest, 0),
        threshold_flag("--max-mean-drift", "Over an answer's tokens", policy.limits.mean, 0),
        threshold_flag("--max-tie", "Outputs may part at tokens that are closer than this; 0: never", policy.limits.tie,
                       0),
        threshold_flag("--max-slowdown", "As a factor", policy.max_slowdown, 1),
        {"--json", "", "PATH", "Also write the verdicts as JSON; - prints that in place of the text",
         path_into(compare.json)},
        {"--junit", "", "PATH", "The same as JUnit XML", path_into(compare.junit)},
        {"--html", "", "PATH", "The same as one page, with charts and the outputs", path_into(compare.html)},
    };
}

}  // namespace vkserve::cli
