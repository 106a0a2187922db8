#include "server/chat/history/rewrites.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/error.h"

namespace vkserve::chat {
namespace {

bool is_short_id(const std::string& id) {
    return id.size() == 9 && std::ranges::all_of(id, [](unsigned char c) { return std::isalnum(c) != 0; });
}

/// Matches results with the calls of the latest message that made any.
class Linker {
public:
    explicit Linker(bool short_ids) : short_ids_(short_ids) {}

    void add_calls(Json& calls) {
        calls_.clear();
        unanswered_.clear();
        first_unanswered_ = 0;
        for (Json& call : calls) {
            if (!call.is_object() || !call["function"].is_object()) fail("each tool call must have a function");
            const std::string given = text_of(call, "id");
            unanswered_.emplace(given, calls_.size());
            calls_.push_back({settle_id(given), text_of(call["function"], "name")});
            call["id"] = calls_.back().id;
            call["type"] = "function";
        }
    }

    /// A result whose id is missing or unknown answers the first call that is still open.
    void add_result(Json& result) {
        const std::string given = text_of(result, "tool_call_id");
        const auto found = unanswered_.lower_bound(given);
        while (first_unanswered_ < calls_.size() && calls_[first_unanswered_].answered) ++first_unanswered_;
        size_t index = first_unanswered_;
        if (found != unanswered_.end() && found->first == given) index = unanswered_.extract(found).mapped();
        if (index == calls_.size()) {
            result["tool_call_id"] = settle_id(given);
            return;
        }
        calls_[index].answered = true;
        result["tool_call_id"] = calls_[index].id;
        if (text_of(result, "name").empty()) result["name"] = calls_[index].name;
    }

private:
    struct Call {
        std::string id;
        std::string name;
        bool answered = false;
    };

    /// Made-up ids count from the start, so they stay the same while the conversation grows.
    std::string settle_id(const std::string& given) {
        ++count_;
        return (short_ids_ ? is_short_id(given) : !given.empty()) ? given : fmt::format("c{:08}", count_);
    }

    bool short_ids_;
    size_t count_ = 0;
    std::vector<Call> calls_;
    std::multimap<std::string, size_t> unanswered_;  // by the client's id
    size_t first_unanswered_ = 0;
};

bool has_calls(const Json& message) { return message.contains("tool_calls"); }

Json say(const char* role, std::string content) { return {{"role", role}, {"content", std::move(content)}}; }

}  // namespace

std::string text_of(const Json& message, const char* key) {
    const auto found = message.find(key);
    return found != message.end() && found->is_string() ? found->get<std::string>() : std::string();
}

std::string joined(const std::string& first, const std::string& second, const char* between) {
    return first + (first.empty() || second.empty() ? "" : between) + second;
}

void link_calls(Json& messages, bool short_ids) {
    if (!messages.is_array()) fail("the messages must be an array");
    Linker linker(short_ids);
    for (Json& message : messages) {
        if (text_of(message, "role").empty()) fail("each message must be an object with a role");
        if (message["role"] == "developer") message["role"] = "system";
        if (message["content"].is_null()) message["content"] = "";
        if (has_calls(message) && (!message["tool_calls"].is_array() || message["tool_calls"].empty())) {
            message.erase("tool_calls");
        }
        if (has_calls(message)) linker.add_calls(message["tool_calls"]);
        if (message["role"] == "tool") linker.add_result(message);
    }
}

void adopt_stray_results(Json& messages) {
    bool after_call = false;
    for (Json& message : messages) {
        if (message["role"] != "tool") {
            after_call = has_calls(message);
        } else if (!after_call) {
            message = say("user", text_of(message));
        }
    }
}

void split_parallel_calls(Json& messages) {
    Json split = Json::array();
    for (size_t next = 0; next < messages.size();) {
        Json message = std::move(messages[next++]);
        if (!has_calls(message) || message["tool_calls"].size() == 1) {
            split.push_back(std::move(message));
            continue;
        }
        std::multimap<std::string, Json> results;
        for (; next < messages.size() && messages[next]["role"] == "tool"; ++next) {
            const std::string id = text_of(messages[next], "tool_call_id");
            results.emplace(id, std::move(messages[next]));
        }
        for (Json& call : Json(std::move(message["tool_calls"]))) {
            const std::string id = text_of(call, "id");
            message["tool_calls"] = Json::array({std::move(call)});
            split.push_back(std::exchange(message, say("assistant", "")));
            const auto result = results.lower_bound(id);
            if (result != results.end() && result->first == id)
                split.push_back(std::move(results.extract(result).mapped()));
        }
        for (auto& [id, result] : results) split.push_back(std::move(result));
    }
    messages = std::move(split);
}

void move_content_into_reasoning(Json& messages) {
    for (Json& message : messages) {
        if (!has_calls(message) || text_of(message).empty()) continue;
        message["reasoning_content"] = joined(text_of(message, "reasoning_content"), text_of(message));
        message["content"] = "";
    }
}

void copy_reasoning(Json& messages, const std::string& field) {
    for (Json& message : messages) {
        const std::string reasoning = text_of(message, "reasoning_content");
        if (reasoning.empty()) continue;
        if (field != "content") {
            message[field] = reasoning;
        } else if (&message != &messages.back() || has_calls(message)) {  // only a string can be continued
            message[field] = Json::array(
                {{{"type", "thinking"}, {"thinking", reasoning}}, {{"type", "text"}, {"text", text_of(message)}}});
        }
    }
}

void fold_system_messages(Json& messages, Which user) {
    std::string system;
    Json others = Json::array();
    std::optional<size_t> target;
    for (Json& message : messages) {
        if (message["role"] == "system") {
            system.append(system.empty() ? "" : "\n\n").append(text_of(message));
            continue;
        }
        if (message["role"] == "user" && (!target || user == Which::kLast)) target = others.size();
        others.push_back(std::move(message));
    }
    if (target) {
        others[*target]["content"] = joined(system, text_of(others[*target]));
    } else if (!system.empty()) {
        others.insert(others.begin(), say("user", system));
    }
    messages = std::move(others);
}

void alternate_roles(Json& messages) {
    Json turns = Json::array();
    std::string previous;  // the role, apart from system messages
    for (Json& message : messages) {
        const bool after_call = previous == "tool" || (previous == "assistant" && has_calls(turns.back()));
        const std::string role = text_of(message, "role");
        if (role == "assistant" && !has_calls(message) && message["content"] == Json("")) continue;
        if (role == "assistant" && previous.empty()) turns.push_back(say("user", " "));
        if (role == "user" && after_call) turns.push_back(say("assistant", " "));

        const bool repeats = role == previous && role != "tool" && turns.back()["role"] == role &&
                             !has_calls(turns.back()) && turns.back()["content"].is_string();
        if (repeats) {
            std::string content = std::move(turns.back()["content"].get_ref<std::string&>());
            content.append("\n\n").append(text_of(message));
            message["content"] = std::move(content);
            turns.back() = std::move(message);
        } else {
            turns.push_back(std::move(message));
        }
        if (role != "system") previous = role;
    }
    messages = std::move(turns);
}

}  // namespace vkserve::chat
