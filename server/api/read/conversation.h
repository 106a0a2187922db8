#pragma once

#include <nlohmann/json.hpp>

#include "server/api/backend.h"
#include "server/api/field.h"
#include "server/api/read/output_format.h"
#include "server/api/read/pictures.h"

namespace vkserve::api {

/// The parts of a chat request that its template and its dialect see. The body must outlive it.
class Conversation {
public:
    /// `pictures` has those that the messages hold as marks already.
    Conversation(const Field& body, const Backend& backend, PictureList pictures);
    Conversation(const Conversation&) = delete;
    Conversation& operator=(const Conversation&) = delete;

    [[nodiscard]] const ChatInput& input() const { return input_; }
    [[nodiscard]] const TurnRules& rules() const { return rules_; }
    [[nodiscard]] const std::vector<Picture>& pictures() const { return pictures_.all(); }

private:
    void read_continuation(const Field& body, const ChatDefaults& defaults);
    void read_format(const Field& body);

    PictureList pictures_;
    Json messages_ = Json::array();
    Json variables_;
    OutputFormat format_;
    ChatInput input_;  // these two point into the rest, and into the body
    TurnRules rules_;
};

}  // namespace vkserve::api
