#pragma once

#include "server/promote/validate/connection.h"
#include "server/promote/validate/pass_messages.h"

namespace vkserve::promote {

/// The parent's end of a pass. Every method fails, with the cause, if its process has failed or ended.
class Pass {
public:
    /// Returns once the model is served. `arguments` are this process's own, which the child reads again.
    Pass(const std::vector<std::string>& arguments, PassOrder order, std::chrono::seconds request_timeout);

    [[nodiscard]] const PassReady& ready() const { return ready_; }
    [[nodiscard]] const Target& target() const { return target_; }

    /// Counting costs time, so this comes before any request is timed.
    PassCoverage end_coverage();
    /// Comes after that. Stops the server and runs the self-tests.
    PassEnd finish();

private:
    template <typename Answer>
    Answer exchange(std::string_view message);

    Child child_;
    std::string name_;
    PassReady ready_;
    Target target_;
};

}  // namespace vkserve::promote
