// A draft model has no scheduler. Its cache has the same pages as the model's, and it fills those of a sequence only
// when that is to get a draft. So it shares prefixes as the model does, and costs nothing while it is not used.

#include <algorithm>
#include <deque>
#include <numeric>

#include "engine/base/integers.h"
#include "engine/speculate/drafter.h"

namespace vkserve::speculate {
namespace {

// A slot's first state is that of the tokens that have been read, and its second goes on through the guesses.
uint32_t read_state(const Stream& stream) { return Runner::kDraftStates * stream.slot; }
uint32_t guessed_state(const Stream& stream) { return read_state(stream) + 1; }

class ModelDrafter final : public Drafter {
public:
    explicit ModelDrafter(Runner& runner)
        : runner_(runner), limits_(runner.limits()), slots_(limits_.sequences), serials_(limits_.pages) {}

    uint32_t room(const Stream& stream) override {
        const auto length = static_cast<uint32_t>(stream.tokens.size()) + stream.pending;
        const bool has_news = progress_of(stream).read < length;
        return has_news ? std::min(stream.room, limits_.context - std::min(limits_.context, length)) : 0;
    }

    uint32_t unread(const Stream& stream) override {
        const auto before_last = static_cast<uint32_t>(stream.tokens.size()) - 1;
        return before_last - std::min(before_last, progress_of(stream).read);
    }

    uint32_t read(std::span<const Order> orders) override {
        std::vector<Chunk> step;
        uint32_t room = limits_.step_tokens;
        for (const Order& order : orders) {
            const uint32_t tokens = std::min(room, unread(order.stream));
            if (tokens > 0) step.push_back(take(order.stream, tokens));
            room -= tokens;
        }
        if (step.empty()) return 0;
        runner_.submit(step);
        runner_.collect();
        finish_reading(orders);
        return limits_.step_tokens - room;
    }

    std::vector<Draft> draft(std::span<const Order> orders) override {
        const auto add_rows = [this](uint64_t rows, const Order& order) { return rows + unread(order.stream) + 1; };
        while (std::accumulate(orders.begin(), orders.end(), uint64_t{0}, add_rows) > limits_.step_tokens) read(orders);
        std::vector<Draft> drafts = run_passes(runner_, orders, [&](uint32_t order, uint32_t pass) {
            const Stream& stream = orders[order].stream;
            if (pass == 0) return take(stream, unread(stream) + 1);
            Chunk chunk =
                place(stream, static_cast<uint32_t>(stream.tokens.size()) - 1 + pass, 1, guessed_state(stream));
            if (pass == 1 && limits_.states > 0) chunk.recurrent.from = read_state(stream);
            return chunk;
        });
        finish_reading(orders);
        return drafts;
    }

private:
    struct Progress {
        uint64_t tenure = 0;
        uint32_t read = 0;   // tokens
        uint32_t noted = 0;  // pages, in serials_
    };

    /// Skips the pages that it has read for another sequence, unless there is a state to carry through them.
    Progress& progress_of(const Stream& stream) {
        Progress& progress = slots_[stream.slot];
        if (progress.tenure != stream.tenure) progress = {.tenure = stream.tenure};
        for (uint32_t page = progress.read / kPageTokens; limits_.states == 0 && page < stream.serials.size(); ++page) {
            if (serials_[stream.pages[page]] != stream.serials[page]) break;
            progress.read = (page + 1) * kPageTokens;
        }
        return progress;
    }

    /// A chunk without its tokens.
    Chunk place(const Stream& stream, uint32_t position, uint32_t rows, uint32_t state) {
        const std::span<const uint32_t> pages = stream.pages.first(ceil_div(position + rows, kPageTokens));
        for (const uint32_t page : pages.subspan(position / kPageTokens)) serials_[page] = 0;
        Chunk chunk = with_own_memory(state, {.slot = stream.slot, .position = position, .pages = pages});
        if (limits_.window == 0) chunk.window_pages = {};
        if (limits_.states == 0) chunk.recurrent = {};
        return chunk;
    }

    /// The next tokens of a stream, which then count as read.
    Chunk take(const Stream& stream, uint32_t tokens) {
        uint32_t& read = slots_[stream.slot].read;
        Chunk chunk = place(stream, read, tokens, read_state(stream));
        chunk.tokens = texts_.emplace_back(known_to(runner_.vocabulary(), stream.tokens.subspan(read, tokens)));
        read += tokens;
        return chunk;
    }

    void finish_reading(std::span<const Order> orders) {
        texts_.clear();
        for (const auto& [stream, tokens] : orders) {
            Progress& progress = slots_[stream.slot];
            const size_t whole = std::min<size_t>(progress.read / kPageTokens, stream.serials.size());
            for (uint32_t& page = progress.noted; page < whole; ++page)
                serials_[stream.pages[page]] = stream.serials[page];
        }
    }

    Runner& runner_;
    const Runner::Limits limits_;
    std::vector<Progress> slots_;
    std::vector<uint64_t> serials_;         // [page]: of the prefix that it ends in this cache, or 0
    std::deque<std::vector<Token>> texts_;  // of the chunks under way
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(Runner& runner) { return std::make_unique<ModelDrafter>(runner); }

}  // namespace vkserve::speculate
