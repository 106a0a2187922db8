#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/chat/output/part_writer.h"
#include "server/chat/output/pending.h"
#include "server/chat/output/plan.h"

namespace vkserve::chat {

/// What the parsers of all formats share. Each is a state machine that moves symbols from `input_` to `output_`.
class Parser : public TurnParser {
public:
    explicit Parser(std::shared_ptr<const Plan> plan);

    void add_text(std::string_view text, std::vector<TurnPart>& parts) final;
    void add_control(std::string_view spelling, std::vector<TurnPart>& parts) final;
    void finish(std::vector<TurnPart>& parts) final;

    [[nodiscard]] virtual bool is_reasoning() const = 0;
    /// Whether no more reasoning can come in this turn.
    [[nodiscard]] virtual bool is_past_reasoning() const { return false; }

protected:
    [[nodiscard]] const Plan& plan() const { return *plan_; }
    [[nodiscard]] const Format& format() const { return *plan_->format; }
    Pending& input() { return input_; }
    PartWriter& output() { return output_; }

    void begin_call(const Tool& tool);

    /// Reads on in the latest call's arguments. True once they are over.
    bool read_arguments();

private:
    /// False if nothing can be settled until more symbols come.
    virtual bool step() = 0;

    void settle(std::vector<TurnPart>& parts);

    std::shared_ptr<const Plan> plan_;
    Pending input_;
    PartWriter output_;
    std::unique_ptr<ArgumentReader> arguments_;
};

}  // namespace vkserve::chat
