// The endpoints that tell what the server is doing now: /slots and /load.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/base/strings.h"
#include "server/api/endpoints.h"
#include "server/api/wire.h"
#include "server/http/error.h"

namespace vkserve::api {
namespace {

void require_slots(const Backend& backend, std::string_view path) {
    if (backend.shows_slots) return;
    throw http::ProblemError({.status = 404, .message = fmt::format("{} is off: start the server with --slots", path)});
}

}  // namespace

http::Response slots(const Call& call) {
    require_slots(*call.backend, "/slots");
    const Runner::Limits limits = call.backend->engine.limits();
    const std::vector<Engine::Running> running = call.backend->engine.running();
    Json list = Json::array();
    for (size_t id = 0; id < limits.sequences; ++id) {
        const bool is_busy = id < running.size();
        Json slot{{"id", id},
                  {"n_ctx", limits.context},
                  {"speculative", call.backend->engine.speculates()},
                  {"is_processing", is_busy}};
        if (is_busy) {
            const Usage& usage = running[id].usage;
            slot["id_task"] = running[id].id;
            slot["n_prompt_tokens"] = usage.prompt_tokens;
            slot["n_prompt_tokens_cache"] = usage.cached_tokens;
            slot["next_token"].push_back({{"has_next_token", true}, {"n_decoded", usage.generated_tokens}});
        }
        list.push_back(std::move(slot));
    }
    return {dump_json(list)};
}

http::Response load(const Call& call) {
    require_slots(*call.backend, "/load");
    static const std::string instance = random_id("");
    const Runner::Limits limits = call.backend->engine.limits();
    const Engine::Counters now = call.backend->engine.counters();
    return {dump_json({
        {"instance", instance},
        {"running", now.running},
        {"queued", now.queued},
        {"slots", limits.sequences},
        {"prompt_tokens", now.prompt_tokens},
        {"cached_tokens", now.cached_tokens},
        {"generated_tokens", now.generated_tokens},
        {"pages",
         {{"total", limits.pages}, {"held", now.held_pages}, {"cached", now.cached_pages}, {"free", now.free_pages}}},
    })};
}

}  // namespace vkserve::api
