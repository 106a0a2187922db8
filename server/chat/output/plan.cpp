#include "server/chat/output/plan.h"

#include <utility>

namespace vkserve::chat {
namespace {

// Triggers are costly in a grammar. With more tools a trigger ends before the name, and with a longer name within it.
constexpr size_t kMaxNamesInTriggers = 8;
constexpr size_t kMaxNameBytesInTrigger = 12;

}  // namespace

void Plan::offer(std::vector<Tool> offered) {
    tools = std::move(offered);
    if (tools.empty()) return;
    for (const std::string& trigger : format->calls.triggers) {
        const size_t at = trigger.find('@');
        if (at == std::string::npos || tools.size() > kMaxNamesInTriggers) {
            triggers.push_back(trigger.substr(0, at));
            continue;
        }
        for (const Tool& tool : tools) {
            triggers.push_back(std::string(trigger).replace(at, 1, tool.name));
            if (tool.name.size() > kMaxNameBytesInTrigger) triggers.back().resize(at + kMaxNameBytesInTrigger);
        }
    }
}

}  // namespace vkserve::chat
