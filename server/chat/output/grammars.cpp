#include "server/chat/output/grammars.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/grammar/gbnf.h"
#include "engine/grammar/schema.h"

namespace vkserve::chat {
namespace {

using grammar::Builder;
using grammar::Node;
using Compiled = std::shared_ptr<const grammar::Grammar>;

constexpr size_t kMaxEntries = 16;
constexpr size_t kMaxKeyBytes = size_t{1} << 20;
constexpr size_t kMaxNotesLogged = 3;
constexpr size_t kMaxFailedSchemas = 8;  // each may have cost as much time as the limits of a grammar allow

/// Holds as many of the tools to their schemas as it can. The others take any arguments.
class PlanCompiler {
public:
    PlanCompiler(const Plan& plan, const Json* answer_schema)
        : plan_(plan), answer_schema_(answer_schema), given_up_(plan.may_call() ? plan.tools.size() : 0) {}

    Compiled compile() {
        try {
            return attempt();
        } catch (const Error&) {
            if (given_up_.empty()) throw;
        }
        if (answer_schema_ != nullptr) {
            Builder builder;
            const Node answer = grammar::add_schema(builder, *answer_schema_);
            std::move(builder).build(answer);
        }
        give_up_failing_tools();
        try {
            return attempt();
        } catch (const Error& error) {
            std::ranges::fill(given_up_, error.what());
        }
        return attempt();
    }

private:
    Compiled attempt() {
        Builder builder;
        SchemaNodes schemas;
        if (answer_schema_ != nullptr) schemas.answer = grammar::add_schema(builder, *answer_schema_);
        std::vector<std::string> notes;
        std::optional<Node> anything;
        for (size_t i = 0; i < given_up_.size(); ++i) {
            std::vector<std::string> loosened;
            if (given_up_[i].empty()) {
                schemas.arguments.push_back(add_arguments(builder, *plan_.tools[i].parameters, loosened));
            } else {
                if (!anything) anything = add_arguments(builder, {{"type", "object"}}, loosened);
                schemas.arguments.push_back(*anything);
                loosened.push_back("the whole schema: " + given_up_[i]);
            }
            for (const std::string& note : loosened) {
                notes.push_back(fmt::format("{}: {}", printable(plan_.tools[i].name), printable(note, 200)));
            }
        }
        const Node root = plan_.format->add_grammar(builder, plan_, schemas);
        Compiled compiled = std::move(builder).build(root);
        log(notes);
        return compiled;
    }

    Node add_arguments(Builder& builder, const Json& parameters, std::vector<std::string>& loosened) const {
        return plan_.format->arguments->add_grammar(builder, plan_.format->markers, parameters, loosened);
    }

    void give_up_failing_tools() {
        size_t failures = 0;
        for (size_t i = 0; i < given_up_.size(); ++i) {
            if (failures == kMaxFailedSchemas) {
                given_up_[i] = "too many other schemas have failed";
                continue;
            }
            try {
                Builder builder;
                std::vector<std::string> loosened;
                const Node arguments = add_arguments(builder, *plan_.tools[i].parameters, loosened);
                std::move(builder).build(arguments);
            } catch (const Error& error) {
                given_up_[i] = error.what();
                ++failures;
            }
        }
    }

    static void log(const std::vector<std::string>& notes) {
        if (notes.empty()) return;
        const size_t shown = std::min(notes.size(), kMaxNotesLogged);
        spdlog::warn("not enforced in tools' arguments: {}{}", fmt::join(std::span(notes).first(shown), "; "),
                     shown < notes.size() ? fmt::format("; and {} more", notes.size() - shown) : "");
    }

    const Plan& plan_;
    const Json* answer_schema_;
    std::vector<std::string> given_up_;  // for each tool that may be called: why, or empty
};

}  // namespace

ConstraintMaker Grammars::for_plan(const Plan& plan, const Json* answer_schema) const {
    std::string key = fmt::format("plan {} {} {} {}", static_cast<int>(plan.start), static_cast<int>(plan.choice),
                                  plan.parallel_calls, answer_schema == nullptr ? "" : dump_json(*answer_schema));
    for (const Tool& tool : plan.tools) key.append("\n").append(dump_json(tool.name)).append(dump_json(*tool.parameters));
    return remembered(std::move(key), [&] { return PlanCompiler(plan, answer_schema).compile(); });
}

ConstraintMaker Grammars::for_gbnf(const std::string& gbnf) const {
    return remembered("gbnf " + gbnf, [&] {
        Builder builder;
        const Node root = grammar::add_gbnf(builder, gbnf, *tokenizer_);
        return std::move(builder).build(root);
    });
}

ConstraintMaker Grammars::remembered(std::string key, const std::function<Compiled()>& compile) const {
    std::unique_lock lock(mutex_);
    auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) {
        lock.unlock();  // so that no request waits for another's grammar
        ConstraintMaker maker = index_->constrain(compile());
        if (key.size() > kMaxKeyBytes) return maker;
        lock.lock();
        found = std::ranges::find(entries_, key, &Entry::key);
        if (found == entries_.end()) found = entries_.insert(entries_.end(), {std::move(key), std::move(maker)});
    }
    entries_.splice(entries_.begin(), entries_, found);
    if (entries_.size() > kMaxEntries) entries_.pop_back();
    return entries_.front().maker;
}

}  // namespace vkserve::chat
