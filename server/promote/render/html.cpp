#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/base/utf8.h"
#include "server/promote/render/charts.h"
#include "server/promote/render/render.h"

namespace vkserve::promote {
namespace {

/// It has no character that escaping would change.
constexpr std::string_view kPageStyle =
#include "page_style.inc"
    ;

Markup badge(Status status, std::string_view text) {
    return markup(R"(<span class="badge {}">{}</span>)", name_of(status), text);
}

Markup table(std::initializer_list<std::string_view> titles, const Markup& rows) {
    Markup head;
    for (const std::string_view title : titles) head += markup("<th>{}</th>", title);
    return markup("<div class=\"scrolls\"><table><tr>{}</tr>\n{}</table></div>\n", head, rows);
}

Markup folded(std::string_view title, const Markup& body) {
    return markup("<details><summary>{}</summary>{}</details>\n", title, body);
}

Markup findings_table(const Verdict& verdict) {
    Markup rows;
    for (const auto& [status, subject, result, detail] : verdict.findings) {
        rows += markup("<tr><td class=\"subject\">{}</td><td class=\"result\">{}</td><td>{}</td></tr>\n", subject,
                       badge(status, result), detail);
    }
    return table({"What", "Result", "Evidence"}, rows);
}

Markup identity_section(const Comparison& comparison) {
    std::map<std::string, std::array<std::string, 2>> facts;
    for (const size_t side : {0, 1}) {
        const Report& report = side == 0 ? comparison.baseline : comparison.candidate;
        for (const auto& [name, value] : report.identity.facts) facts[name].at(side) = value;
        for (const auto& [name, value] : report.identity.chosen) facts["chosen." + name].at(side) = value;
        facts["build"].at(side) = report.identity.build.id;
        facts["compiler"].at(side) = report.identity.build.compiler;
    }
    Markup rows;
    for (const auto& [name, values] : facts) {
        rows += markup("<tr class=\"{}\"><td class=\"subject\">{}</td><td>{}</td><td>{}</td></tr>\n",
                       values[0] == values[1] ? "" : "differs", name, values[0], values[1]);
    }
    return folded("Everything that identifies the two runs", table({"Fact", "Baseline", "Candidate"}, rows));
}

Markup coverage_section(const Comparison& comparison) {
    struct Runs {
        std::array<uint64_t, 2> counts{};
        std::set<std::string> shapes;  // the candidate's
    };
    std::map<std::array<std::string, 4>, Runs> all;
    for (const size_t side : {0, 1}) {
        for (const Reached& reached : (side == 0 ? comparison.baseline : comparison.candidate).coverage.reached) {
            if (reached.source == sources::kLoading) continue;
            Runs& runs =
                all[{reached.op, reached.type, fmt::format("{} {}", reached.device, reached.kernel), reached.source}];
            runs.counts.at(side) += reached.count;
            for (const auto& [shape, count] : reached.shapes) {
                if (side == 1) runs.shapes.insert(shape);
            }
        }
    }
    Markup rows;
    for (const auto& [key, runs] : all) {
        const auto [before, after] = runs.counts;
        std::string shapes = runs.shapes.empty() ? "" : *runs.shapes.begin();
        if (runs.shapes.size() > 1) shapes += fmt::format("; {} more", runs.shapes.size() - 1);
        rows += markup(
            "<tr class=\"{}\"><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
            (before == 0) == (after == 0) ? "" : "differs", key[0], key[1], key[2], key[3], shapes, before, after);
    }
    if (all.empty()) return {};
    return folded("Every kernel that ran",
                  table({"Op", "Type", "Kernel", "From", "Shapes", "Baseline", "Candidate"}, rows));
}

Markup messages_section(const Comparison& comparison) {
    Markup all;
    for (const auto& [side, report] :
         {std::pair("Baseline", &comparison.baseline), {"Candidate", &comparison.candidate}}) {
        for (const auto& [vuid, kernel, count, message] : report->shader_validation.violations) {
            all +=
                folded(fmt::format("{}: {} of {} in {}", side, count, vuid, kernel), markup("<pre>{}</pre>", message));
        }
    }
    return all;
}

/// All from its first difference from `other` on is marked.
Markup transcript_beside(std::string_view side, const Output& output, const Output& other) {
    const std::string text = output.transcript();
    const std::string theirs = other.transcript();
    const size_t common = valid_utf8_prefix({text.begin(), std::ranges::mismatch(text, theirs).in1});
    const Markup rest = common < text.size() ? markup("<mark>{}</mark>", text.substr(common)) : Markup();
    // A browser drops the line break after <pre>, and so keeps one that the text begins with.
    return markup("<div><h4>{}</h4><pre dir=\"auto\">\n{}{}</pre><code>{}</code></div>", side, text.substr(0, common),
                  rest, output.hash());
}

Markup pair_body(const OutputPair& pair) {
    return markup("<div class=\"sides\">{}{}</div>\n{}", transcript_beside("Baseline", *pair.baseline, *pair.candidate),
                  transcript_beside("Candidate", *pair.candidate, *pair.baseline),
                  pair.drift.greatest() > 0 ? drift_chart(pair) : Markup());
}

Markup outputs_section(const Comparison& comparison) {
    Markup all;
    for (const RequestResult& request : comparison.candidate.requests) {
        Markup body = folded("The request to " + request.path, markup("<pre>{}</pre>", request.body));
        for (const std::string& question : request.sign_off) body += markup("<p><b>To sign off:</b> {}</p>", question);
        bool is_paired = false;
        for (const OutputPair& pair : comparison.outputs) {
            if (pair.request != &request) continue;
            const bool needs_reading =
                pair.status != Status::kPassed || pair.candidate->hash() != request.output.hash();
            body += !std::exchange(is_paired, true)
                        ? pair_body(pair)
                        : markup("<details{}><summary>{}</summary>{}</details>\n", needs_reading ? " open" : "",
                                 pair.subject, pair_body(pair));
        }
        if (!is_paired) body += transcript_beside("Candidate", request.output, request.output);
        if (!is_paired && request.is_served_otherwise()) {
            body += transcript_beside("Candidate, as served", request.as_served(), request.output);
        }
        all += markup("<article><h3>{}</h3>{}</article>\n", request.id, body);
    }
    return all;
}

Markup performance_section(const Comparison& comparison) {
    if (comparison.measurements.empty()) return {};
    return markup(
        "<figure>{}<figcaption>The candidate's time as a multiple of the baseline's. With 95% confidence, every "
        "bar holds the true figure of these two runs.</figcaption></figure>\n",
        slowdown_chart(comparison.measurements, comparison.policy.max_slowdown));
}

}  // namespace

std::string render_html(const Comparison& comparison) {
    const std::array evidence{identity_section(comparison),
                              coverage_section(comparison),
                              messages_section(comparison),
                              outputs_section(comparison),
                              Markup(),
                              performance_section(comparison)};
    Markup tiles;
    Markup sections;
    for (size_t i = 0; i < comparison.verdicts.size(); ++i) {
        const Verdict& verdict = comparison.verdicts[i];
        const Markup status = badge(verdict.status(), name_of(verdict.status()));
        tiles += markup(R"(<a href="#verdict-{0}">{0}. {1}{2}</a>)", i + 1, verdict.name, status);
        sections += markup("<section id=\"verdict-{0}\"><h2>{0}. {1} {2}</h2>\n{3}{4}</section>\n", i + 1, verdict.name,
                           status, findings_table(verdict), evidence.at(i));
    }
    const Report& baseline = comparison.baseline;
    const Report& candidate = comparison.candidate;
    return markup(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>vkserve compare: {0}</title>
<style>{1}</style>
</head>
<body>
<h1>Decision: <span class="{2}">{0}</span></h1>
<dl><dt>Baseline</dt><dd>{3}, run at {4}</dd><dt>Candidate</dt><dd>{5}, run at {6}</dd></dl>
<nav>{7}</nav>
{8}</body>
</html>
)",
                  comparison.decision(), kPageStyle, name_of(comparison.status()), build_name(baseline.identity),
                  baseline.created, build_name(candidate.identity), candidate.created, tiles, sections)
        .text();
}

}  // namespace vkserve::promote
