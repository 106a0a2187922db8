#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/api/reply.h"

namespace vkserve::api {

/// What the replies of /v1/chat/completions and /v1/completions have in common.
class ChoicesReply : public Reply {
public:
    struct Format {
        std::string_view id_prefix;
        std::string_view whole_object;  // the value of "object"
        std::string_view chunk_object;
        std::string_view opening;  // if not empty, the text of a chunk that precedes all others of a choice
    };

    /// The varying parts of an entry of "choices", as JSON.
    struct Entry {
        std::string text;               // a member, with its key
        std::string logprobs = "null";  // a value
        bool called_tools = false;      // in this entry or an earlier one
    };

    ChoicesReply(const Field& body, Answer answer, const Format& format);

protected:
    /// Gets each choice's deltas in their order.
    virtual Entry write_entry(const Delta& delta) = 0;

    /// Whether an entry with so many scored tokens has "logprobs".
    [[nodiscard]] bool shows_logprobs(size_t tokens) const;

private:
    std::string write_whole(std::vector<Delta> choices) override;
    void write_events(Delta delta, bool is_last) override;

    [[nodiscard]] std::string message(std::string_view choices, bool with_usage, bool with_timings) const;

    std::string head_;  // what every chunk starts with, written once
    std::string_view opening_;
    bool includes_usage_;
};

}  // namespace vkserve::api
