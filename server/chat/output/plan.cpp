#include "server/chat/output/plan.h"

#include <utility>

namespace vkserve::chat {
namespace {

/// A grammar needs a state for each byte of a trigger. With more names than this, a trigger ends before the name.
constexpr size_t kMaxNamesInTriggers = 32;
constexpr size_t kMaxNameBytesInTriggers = 768;

}  // namespace

void Plan::offer(std::vector<Tool> offered) {
    tools = std::move(offered);
    if (tools.empty()) return;
    size_t name_bytes = 0;
    for (const Tool& tool : tools) name_bytes += tool.name.size();
    const bool too_many = tools.size() > kMaxNamesInTriggers || name_bytes > kMaxNameBytesInTriggers;
    for (const std::string& trigger : format->calls.triggers) {
        const size_t at = trigger.find('@');
        if (at == std::string::npos || too_many) {
            triggers.push_back(trigger.substr(0, at));
            continue;
        }
        for (const Tool& tool : tools) triggers.push_back(std::string(trigger).replace(at, 1, tool.name));
    }
}

}  // namespace vkserve::chat
