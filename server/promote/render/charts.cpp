#include "server/promote/render/charts.h"

#include <algorithm>
#include <cmath>

#include "engine/base/utf8.h"

namespace vkserve::promote {
namespace {

// In the units of the view box.
constexpr double kChartWidth = 960;
constexpr double kRowHeight = 24;

Markup chart(std::string_view title, double height, const Markup& body) {
    return markup(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", kChartWidth, height, title, body);
}

Markup line(std::string_view style, double x1, double y1, double x2, double y2) {
    return markup(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)", style, x1, y1, x2, y2);
}

/// `anchor` is "start", "middle" or "end".
Markup caption(std::string_view text, double x, double y, std::string_view anchor) {
    return markup(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
}

}  // namespace

Markup slowdown_chart(std::span<const Measurement> measurements, double limit) {
    constexpr double kLeft = 300;
    constexpr double kRight = kChartWidth - 60;
    double reach = std::log(std::max(limit, 1.2));  // from 1 to either end
    for (const Measurement& figure : measurements) {
        const Interval range =
            figure.slowdown.interval.value_or(Interval{figure.slowdown.estimate, figure.slowdown.estimate});
        reach = std::max({reach, -std::log(range.low), std::log(range.high)});
    }
    reach *= 1.1;
    const auto x_of = [reach](double factor) { return std::lerp(kLeft, kRight, 0.5 + std::log(factor) / reach / 2); };
    const double bottom = kRowHeight * static_cast<double>(measurements.size() + 1);

    Markup body;
    for (const double share : {-1.0, -0.5, 0.0, 0.5, 1.0}) {
        const double factor = std::exp(share * reach);
        body += line(share == 0 ? "axis" : "grid", x_of(factor), kRowHeight, x_of(factor), bottom);
        body += caption(fmt::format("{:.2f}×", factor), x_of(factor), bottom + 16, "middle");
    }
    body += line("limit", x_of(limit), kRowHeight, x_of(limit), bottom);
    body += caption(fmt::format("limit {}×", limit), x_of(limit), 16, "middle");
    body += caption("← the candidate is faster", kLeft, bottom + 34, "start");
    body += caption("it is slower →", kRight, bottom + 34, "end");
    double y = kRowHeight / 2;
    for (const auto& [subject, unit, baseline, candidate, slowdown, status] : measurements) {
        y += kRowHeight;
        body += caption(printable(subject, 40), kLeft - 12, y + 4, "end");
        const Markup span = slowdown.interval
                                ? line("span", x_of(slowdown.interval->low), y, x_of(slowdown.interval->high), y)
                                : Markup();
        body += markup(R"(<g class="{}">{}<circle cx="{:.1f}" cy="{:.1f}" r="4"/></g>)", name_of(status), span,
                       x_of(slowdown.estimate), y);
        body += caption(fmt::format("{:.2f}×", slowdown.estimate), kChartWidth, y + 4, "end");
    }
    return chart("The candidate's time as a multiple of the baseline's", bottom + 40, body);
}

Markup drift_chart(const OutputPair& pair) {
    constexpr double kLeft = 90;
    constexpr double kTop = 20;
    constexpr double kBottom = 90;
    const double limit = pair.limits.greatest;
    const size_t tokens = std::max({pair.baseline->tokens.size(), pair.candidate->tokens.size(), size_t{1}});
    const double step = (kChartWidth - kLeft) / static_cast<double>(tokens);
    const double highest = std::max(limit, pair.drift.greatest());
    const auto x_of = [step](size_t token) { return kLeft + step * static_cast<double>(token); };
    const auto y_of = [highest](double drift) { return std::lerp(kBottom, kTop, drift / highest); };

    Markup body;
    for (size_t i = 0; i < pair.drift.at.size(); ++i) {
        const double drift = pair.drift.at[i];
        body += markup(R"(<rect class="{}" x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}">)"
                       "<title>token {}, {}: {:.2g}</title></rect>",
                       drift > limit ? "blocked" : "passed", x_of(i), y_of(drift), step * 0.8, kBottom - y_of(drift),
                       i + 1, pair.baseline->tokens[i].token, drift);
    }
    body += line("axis", kLeft, kBottom, kChartWidth, kBottom);
    body += line("limit", kLeft, y_of(limit), kChartWidth, y_of(limit));
    body += caption(fmt::format("limit {}", limit), kLeft - 8, y_of(limit) + 4, "end");
    if (highest > 1.3 * limit) body += caption(fmt::format("{:.2g}", highest), kLeft - 8, kTop + 4, "end");
    body += caption("token 1", kLeft, kBottom + 16, "start");
    body += caption(fmt::format("token {}", tokens), kChartWidth, kBottom + 16, "end");
    if (pair.drift.divergence) {
        const double x = x_of(*pair.drift.divergence);
        body += line("axis", x, 0, x, kBottom);
        const bool is_late = x > kChartWidth - 200;
        body += caption("the outputs part", is_late ? x - 6 : x + 6, 12, is_late ? "end" : "start");
    }
    return chart("The drift of the log probabilities at each token", kBottom + 22, body);
}

}  // namespace vkserve::promote
