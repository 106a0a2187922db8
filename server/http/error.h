#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/error.h"

namespace vkserve::http {

/// An error reply, in the terms of OpenAI's error object.
struct Problem {
    int status = 400;
    std::string message;
    std::string type;                                       // empty: the usual one for the status
    std::string code;                                       // empty: null
    std::string param;                                      // the request field at fault; empty: null
    std::vector<std::pair<std::string, uint64_t>> figures;  // further members, for programs to read

    /// `type`, or the usual one.
    [[nodiscard]] std::string type_name() const;

    /// `{"error": {...}}` on one line.
    [[nodiscard]] std::string json() const;
};

/// Thrown by a handler to choose its error reply. Any other Error is the request's fault, and gets a plain 400.
class ProblemError : public Error {
public:
    explicit ProblemError(Problem problem) : Error(problem.message), problem_(std::move(problem)) {}

    [[nodiscard]] const Problem& problem() const { return problem_; }

private:
    Problem problem_;
};

Problem shutting_down();
Problem client_left();

/// The reply to the exception that is being handled.
Problem current_problem();

}  // namespace vkserve::http
