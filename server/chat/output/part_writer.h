#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/chat/turn.h"

namespace vkserve::chat {

/// Makes parts of what a parser finds. It drops stray control symbols, and the white space that belongs to markers.
class PartWriter {
public:
    /// If `calls_may_come`, white space at the end of the content waits for what follows it.
    PartWriter(ReasoningFormat format, bool calls_may_come) : format_(format), content_{.holds_end = calls_may_come} {}

    void content(std::string_view symbols);

    /// Drops the white space that the next content begins with.
    void trim_next_content() { content_.trims_start = true; }

    /// The tags are for the formats that leave reasoning in the content.
    void open_reasoning(std::string_view tag);
    void reasoning(std::string_view symbols);
    void close_reasoning(std::string_view tag);

    void call(std::string_view name);
    void arguments(std::string_view json);

    /// Gives up the white space that waited in vain for a marker.
    void finish();

    void move_into(std::vector<TurnPart>& parts);

private:
    struct Trimmer {
        bool trims_start = false;
        bool holds_end = false;
        std::string held;

        /// What is settled, once `symbols` have come.
        std::string pass(std::string_view symbols);
    };

    void add(TurnPart::Kind kind, std::string_view text);

    ReasoningFormat format_;
    Trimmer content_;
    Trimmer reasoning_{.holds_end = true};
    std::vector<TurnPart> parts_;
};

}  // namespace vkserve::chat
