#include "server/promote/validate/pass.h"

#include <cstring>

#include "engine/base/strings.h"

namespace vkserve::promote {
namespace {

// The child has its own limits for a device that hangs.
constexpr std::chrono::hours kPassPatience{6};

}  // namespace

template <typename Answer>
Answer Pass::exchange(std::string_view message) {
    child_.send(message);
    const std::optional<std::string> text = child_.receive();
    if (!text) {
        const Child::End end = child_.stop();
        if (end.silent) fail("the {} pass was silent for {} hours", name_, kPassPatience.count());
        fail("the process of the {} pass ended: {}", name_, end.signal != 0 ? strsignal(end.signal) : "it exited");
    }
    const Json answer = parse_json(*text, "the answer of a pass");
    if (answer.contains("failure")) fail("{}", decode<PassFailure>(answer).failure);
    return decode<Answer>(answer);
}

Pass::Pass(const std::vector<std::string>& arguments, PassOrder order, std::chrono::seconds request_timeout)
    : child_(kPassRole, arguments, kPassPatience), name_(order.pass) {
    order.key = random_id("");
    ready_ = exchange<PassReady>(dump_json(encode(order)));
    target_ = {.url = ready_.url, .key = order.key, .timeout = request_timeout};
}

PassCoverage Pass::end_coverage() { return exchange<PassCoverage>("coverage"); }

PassEnd Pass::finish() { return exchange<PassEnd>("finish"); }

}  // namespace vkserve::promote
