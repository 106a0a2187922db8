#include "engine/grammar/schema/formats.h"

#include <map>
#include <mutex>
#include <string>

#include "engine/grammar/pattern/pattern.h"

namespace vkserve::grammar {
namespace {

std::string date() {
    const std::string fourth = "(0[48]|[2468][048]|[13579][26])";  // the multiples of 4 from 04 to 96
    const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    return fmt::format(R"((?!0000)(\d\d\d\d-({0})|(\d\d{1}|{1}00)-02-29))", day, fourth);
}

std::string time_of_day() {
    return fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
}

/// RFC 3339's appendix A, in which no unit between the first and the last may be skipped.
std::string duration() {
    return fmt::format("P({0}W|({0}D|{0}M({0}D)?|{0}Y({0}M({0}D)?)?)({1})?|{1})", R"(\d{1,4})",
                       fmt::format("T({0}S|{0}M({0}S)?|{0}H({0}M({0}S)?)?)", R"(\d{1,6})"));
}

std::string ipv4() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

/// Eight groups, or at most seven around a "::".
std::string ipv6() {
    const auto groups = [](int least, int most) {
        return most == 0 ? "" : fmt::format("{0}(:{0}){{{1},{2}}}", "[0-9a-fA-F]{1,4}", least - 1, most - 1);
    };
    std::string pattern = groups(8, 8) + "|::([fF]{4}:)?" + ipv4();
    for (int before = 0; before < 8; ++before) {
        pattern += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
    }
    return pattern;
}

/// A label has at most 63 characters, and never "--" as its third and fourth, which would announce an encoding.
std::string label() { return "(?!..--)[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"; }

std::string hostname() { return fmt::format(R"(({0}\.)*(?=[a-zA-Z]){0})", label()); }

std::string email() { return fmt::format(R"({0}(\.{0})*@({1}\.)+[a-zA-Z]{{2,24}})", "[a-zA-Z0-9_%+'-]+", label()); }

constexpr std::string_view kPathCharacter = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";

std::string after_path() { return fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", kPathCharacter); }

/// Without "//", only schemes that have no hosts.
std::string uri() {
    const std::string port = R"((:(\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}))?)";
    return fmt::format(R"(([a-z][a-z0-9+.-]{{0,15}}://([\w.~-]+(:[\w.~-]+)?@)?({0}|{1}){2}(/{3}*)*|)"
                       R"(file://(/{3}*)+|(mailto|urn|tel|data):{3}+(/{3}*)*){4})",
                       R"(([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\.)*[a-zA-Z][a-zA-Z0-9]*(-+[a-zA-Z0-9]+)*)", ipv4(), port,
                       kPathCharacter, after_path());
}

std::string uri_reference() {
    return fmt::format("{0}|(?!//|[^/?#]*:)({1}|/)*{2}", uri(), kPathCharacter, after_path());
}

std::string uuid(std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
}

/// Empty if the format is not known.
std::string pattern_of(std::string_view name) {
    if (name == "date") return date();
    if (name == "time") return time_of_day();
    if (name == "date-time") return date() + "T" + time_of_day();
    if (name == "duration") return duration();
    if (name == "ipv4") return ipv4();
    if (name == "ipv6") return ipv6();
    if (name == "hostname" || name == "idn-hostname") return hostname();
    if (name == "email" || name == "idn-email") return email();
    if (name == "uri" || name == "iri" || name == "url") return uri();
    if (name == "uri-reference" || name == "iri-reference") return uri_reference();
    if (name == "json-pointer") return "(/([^~/]|~[01])*)*";
    if (name == "uuid") return uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
    if (name.size() == 5 && name.starts_with("uuid") && name[4] >= '1' && name[4] <= '8') {
        return uuid(name.substr(4), "[89abAB]");
    }
    return "";
}

}  // namespace

const Format* find_format(std::string_view name) {
    static std::mutex mutex;
    static std::map<std::string, Format, std::less<>> compiled;
    const std::lock_guard lock(mutex);
    if (const auto known = compiled.find(name); known != compiled.end()) return &known->second;

    const std::string pattern = pattern_of(name);
    if (pattern.empty()) return nullptr;
    Budget budget(kMaxBuildWork, "a format is too complex");
    const bool has_host_name = name.ends_with("hostname") || name.ends_with("email");
    Format format{compile_pattern("^(" + pattern + ")$", budget), {.most = has_host_name ? 253 : kUnbounded}};
    return &compiled.emplace(name, std::move(format)).first->second;
}

}  // namespace vkserve::grammar
