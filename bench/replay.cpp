// Times speculation on a model with random weights, whose own text says nothing about acceptance. The engine and its
// steps are the real ones, but each draw is replaced by the token that a real model gave. bench/speculation.py drives
// it.
//
//     replay_answers JOBS.json -m MODEL [the flags of vkserve serve]
//
// It prints a line of JSON for each job. Every job has a new engine, which has measured nothing yet.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <cstdio>
#include <deque>
#include <fstream>

#include "engine/engine.h"
#include "engine/runtime/load.h"
#include "server/cli/options.h"

namespace vkserve {
namespace {

using Document = nlohmann::json;
using Text = std::vector<Token>;

/// Draws, at each position, what the text of a request has there. A request's seed is the index of its text.
class Replayer final : public Runner {
public:
    Replayer(Runner& real, std::vector<Text> texts) : real_(real), limits_(real.limits()), texts_(std::move(texts)) {}

    /// Lets the draft model or the prediction layer guess these texts. Otherwise neither is seen.
    void add_guesses(std::vector<Text> guesses) {
        if (Runner* draft = real_.draft_runner()) draft_ = std::make_unique<Replayer>(*draft, guesses);
        guesses_ = std::move(guesses);
    }

    [[nodiscard]] Limits limits() const override {
        Limits limits = limits_;
        limits.predicts &= !guesses_.empty();
        return limits;
    }
    [[nodiscard]] uint32_t vocabulary() const override { return real_.vocabulary(); }
    [[nodiscard]] Runner* draft_runner() const override { return draft_.get(); }
    void draw(std::span<const TokenMask> masks) override { real_.draw(masks); }

    void submit(std::span<const Chunk> step) override {
        Text& draws = steps_.emplace_back();
        for (const Chunk& chunk : step) {
            if (chunk.sampling == nullptr) continue;
            const Text& text = (chunk.predicts_from ? guesses_ : texts_).at(chunk.sampling->seed);
            const size_t end = chunk.position + chunk.tokens.size();
            for (size_t position = end + 1 - chunk.draws; position <= end; ++position)
                draws.push_back(text.at(position));
        }
        real_.submit(step);
    }

    std::vector<Drawn> collect() override {
        std::vector<Drawn> results = real_.collect();
        for (size_t i = 0; i < results.size(); ++i) {
            if (results[i].token < 0) fail("the model's logits are not finite, so its speed would mean nothing");
            results[i].token = steps_.front().at(i);
        }
        steps_.pop_front();
        return results;
    }

private:
    Runner& real_;
    Limits limits_;
    std::vector<Text> texts_;
    std::vector<Text> guesses_;
    std::unique_ptr<Replayer> draft_;
    std::deque<Text> steps_;
};

/// Each request's prompt, and then its member `name`.
std::vector<Text> texts_of(const Document& requests, const char* name) {
    std::vector<Text> texts;
    for (const Document& request : requests) {
        Text& text = texts.emplace_back(request.at("prompt").get<Text>());
        for (const Token token : request.at(name)) text.push_back(token);
    }
    return texts;
}

void await_end(Generation& generation) {
    Events events;
    while (!events.finish) events = generation.wait(std::chrono::seconds(1));
    if (events.finish != Finish::kLength) fail("a request failed: {}", events.error);
}

Document run_job(Runner& real, const Document& job) {
    const Document& requests = job.at("requests");
    auto replayer = std::make_unique<Replayer>(real, texts_of(requests, "answer"));
    if (job.value("computes", false)) replayer->add_guesses(texts_of(requests, "guesses"));
    speculate::Options options{.looks_up = job.value("looks_up", false), .is_fixed = job.contains("length")};
    if (options.is_fixed) options.most_copied = options.most_computed = job.at("length");
    Engine engine(std::move(replayer), {}, options);

    const auto start = std::chrono::steady_clock::now();
    std::deque<Generation> running;
    for (uint64_t index = 0; index < requests.size() || !running.empty();) {
        if (index == requests.size() || running.size() == job.at("clients")) {
            await_end(running.front());
            running.pop_front();
            continue;
        }
        std::optional<Generation> generation =
            engine.submit({.prompt = requests[index].at("prompt"),
                           .sampling = {.seed = index},
                           .max_tokens = static_cast<uint32_t>(requests[index].at("answer").size()),
                           .use_cache = false});
        if (!generation) fail("the queue is full");
        running.push_back(*std::move(generation));
        ++index;
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    const Engine::Counters counters = engine.counters();
    return {{"seconds", seconds.count()},          {"generation_seconds", counters.generation_seconds},
            {"tokens", counters.generated_tokens}, {"stream_steps", counters.stepped_sequences},
            {"drafted", counters.drafted_tokens},  {"accepted", counters.accepted_tokens}};
}

void replay(const std::vector<std::string>& arguments) {
    if (arguments.empty()) fail("usage: replay_answers JOBS.json -m MODEL [FLAGS]");
    const Document jobs = Document::parse(std::ifstream(arguments.front()));
    const std::optional<cli::Options> options = cli::parse_options({arguments.begin() + 1, arguments.end()});
    if (!options) return;
    log::configure(options->log);
    const runtime::LoadOptions& load = options->backend.load;
    const auto runner = runtime::make_runner(models::open_model(options->model.path, load.weights), load);
    for (const Document& job : jobs) {
        fmt::print("{}\n", run_job(*runner, job).dump());
        std::fflush(stdout);
    }
}

}  // namespace
}  // namespace vkserve

int main(int count, char** arguments) {
    try {
        vkserve::replay({arguments + 1, arguments + count});
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "replay_answers: %s\n", error.what());
        return 1;
    }
}
