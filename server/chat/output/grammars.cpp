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

void log_loosened(std::span<const std::string> notes) {
    if (notes.empty()) return;
    const size_t shown = std::min(notes.size(), kMaxNotesLogged);
    spdlog::warn("not enforced in tools' arguments: {}{}", fmt::join(notes.first(shown), "; "),
                 shown < notes.size() ? fmt::format("; and {} more", notes.size() - shown) : "");
}

Compiled compile_plan(const Plan& plan, const Json* answer_schema) {
    const Format& format = *plan.format;
    const std::span tools(plan.tools.data(), plan.may_call() ? plan.tools.size() : 0);
    Builder builder;
    SchemaNodes schemas;
    std::vector<std::string> notes;
    const auto begin = [&] {
        builder = Builder();
        schemas = {};
        if (answer_schema != nullptr) schemas.answer = grammar::add_schema(builder, *answer_schema);
    };
    const auto finish = [&] {
        const Node root = format.add_grammar(builder, plan, schemas);
        Compiled compiled = std::move(builder).build(root);
        log_loosened(notes);
        return compiled;
    };

    begin();
    try {
        for (const Tool& tool : tools) {
            std::vector<std::string> loosened;
            schemas.arguments.push_back(
                format.arguments->add_grammar(builder, format.markers, *tool.parameters, loosened));
            for (const std::string& note : loosened)
                notes.push_back(printable(tool.name) + ": " + printable(note, 200));
        }
        return finish();
    } catch (const Error& error) {
        if (tools.empty()) throw;
        notes = {"any schema: " + printable(error.what(), 200)};
    }
    begin();
    schemas.arguments.assign(tools.size(),
                             format.arguments->add_grammar(builder, format.markers, {{"type", "object"}}, notes));
    return finish();
}

}  // namespace

ConstraintMaker Grammars::for_plan(const Plan& plan, const Json* answer_schema) const {
    std::string key = fmt::format("plan {} {} {} {}", static_cast<int>(plan.start), static_cast<int>(plan.choice),
                                  plan.parallel_calls, answer_schema == nullptr ? "" : dump_json(*answer_schema));
    for (const Tool& tool : plan.tools)
        key.append("\n").append(dump_json(tool.name)).append(dump_json(*tool.parameters));
    return remembered(std::move(key), [&] { return compile_plan(plan, answer_schema); });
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
