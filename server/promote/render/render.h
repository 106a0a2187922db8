#pragma once

// The forms of a comparison. Whatever came from a report is untrusted, and stays text in each of them.

#include <string>

#include "server/promote/compare/comparison.h"

namespace vkserve::promote {

std::string render_text(const Comparison& comparison);
std::string render_json(const Comparison& comparison);
std::string render_junit(const Comparison& comparison);
/// One page that loads nothing and runs no script.
std::string render_html(const Comparison& comparison);

/// A few lines on one report, for the terminal.
std::string summarize(const Report& report);

/// "vkserve 0.1.0, build 3fa4c21b77e0", or a server's version and address.
std::string build_name(const Identity& identity);

}  // namespace vkserve::promote
