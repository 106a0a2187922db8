#include "engine/runtime/packed_step.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/runtime/chunk_images.h"
#include "engine/runtime/step_checks.h"

namespace vkserve::runtime {
namespace {

constexpr uint64_t kArrayAlignment = 16;

/// The offsets of the arrays, as regions of a block at address 0. `lists` is empty and marks the end of the others.
models::StepInputs lay_out(const models::StepShape& shape, const models::Hyperparameters& hyper) {
    uint64_t end = 0;
    const auto next = [&](uint64_t bytes) {
        const ops::Region region{end, bytes};
        end += round_up(bytes, kArrayAlignment);
        return region;
    };
    const uint32_t runs = shape.runs();
    models::StepInputs inputs{
        .tokens = next(shape.rows() * sizeof(Token)),
        .places = next(shape.rows() * sizeof(ops::RowPlace)),
        .runs = next(runs * sizeof(ops::RowRun)),
        .picks = next(shape.sampled * sizeof(uint32_t)),
        .draws = next(shape.sampled * sizeof(ops::Draw)),
        .window_places = next(hyper.window() > 0 ? shape.rows() * sizeof(ops::RowPlace) : 0),
        .run_states = next(hyper.is_recurrent() ? runs * sizeof(ops::RunStates) : 0),
        .query_scales = next(hyper.query_growth ? shape.rows() * sizeof(float) : 0),
        .positions = next(hyper.encodes ? shape.rows() * sizeof(Token) : 0),
        .coordinates = next(hyper.images.has_axes ? sizeof(uint32_t) * hyper.rope_axes() * shape.rows() : 0),
        .image_rows = next(shape.image_rows * sizeof(uint32_t)),
        .next_tokens = next(hyper.predictor ? shape.rows() * sizeof(Token) : 0),
        .pairings = next(hyper.predictor ? sizeof(uint32_t) * 2 * shape.rows() : 0),
        .state_rows = next(hyper.predictor ? shape.rows() * sizeof(uint32_t) : 0),
    };
    inputs.lists = next(0);
    return inputs;
}

/// The parts of a chunk that attention takes as one run each.
std::vector<Stretch> runs_of(const Chunk& chunk, const Runner::Limits& limits) {
    if (limits.whole_images) return stretches_of(chunk);
    return {{chunk.position, static_cast<uint32_t>(chunk.tokens.size())}};
}

uint32_t image_rows_of(const Chunk& chunk) {
    uint32_t rows = 0;
    if (chunk.images.empty()) return rows;
    for (const Stretch& stretch : stretches_of(chunk)) rows += stretch.image != nullptr ? stretch.rows : 0;
    return rows;
}

models::StepShape shape_of(std::span<const Chunk> chunks, const Runner::Limits& limits) {
    models::StepShape shape;
    for (const Chunk& chunk : chunks) {
        for (const auto& [position, rows, image, lag] : runs_of(chunk, limits)) {
            models::RunGroup& of_text = rows == 1 ? shape.single : shape.longer;
            models::RunGroup& group = image != nullptr ? shape.mutual : of_text;
            group.rows += rows;
            group.runs += 1;
            group.max_run = std::max(group.max_run, std::bit_ceil(rows));
            group.max_context = std::clamp(std::bit_ceil(position + rows), group.max_context, limits.context);
        }
        shape.image_rows += image_rows_of(chunk);
        shape.sampled += chunk.logit_rows();
        shape.scored |= !chunk.targets.empty() || (chunk.sampling != nullptr && chunk.sampling->logprobs);
        shape.keeps_states |= chunk.states > 0 || limits.encodes;
        if (chunk.masked) shape.phase = models::Phase::kLogits;
        if (chunk.predicts_from) shape.phase = models::Phase::kPrediction;
    }
    for (models::RunGroup* group : {&shape.longer, &shape.mutual})
        group->max_run = std::min(group->max_run, group->rows);
    return shape;
}

/// The prediction layer takes a token at the position before its own, with that position's state.
std::vector<Chunk> at_their_cells(std::span<const Chunk> predictions) {
    std::vector<Chunk> moved(predictions.begin(), predictions.end());
    for (Chunk& chunk : moved) {
        if (chunk.position == 0) fail("invalid step: a prediction follows nothing");
        --chunk.position;
    }
    return moved;
}

/// SplitMix64's step.
uint64_t scramble(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

class Packer {
public:
    Packer(const models::StepShape& shape, const Runner::Limits& limits, const models::Hyperparameters& hyper)
        : hyper_(hyper),
          limits_(limits),
          step_{.shape = shape},
          mask_words_(mask_words(hyper.vocabulary)),
          layout_(lay_out(shape, hyper)),
          longer_{.first = shape.single.rows, .run = shape.single.runs},
          mutual_{.first = shape.rows() - shape.mutual.rows, .run = shape.runs() - shape.mutual.runs} {
        step_.inputs.resize(layout_.lists.address);
    }

    void add(const Chunk& chunk) {
        const FirstPages pages{append(chunk.used_pages()),
                               layout_.window_places.empty() ? 0 : append_window_pages(chunk)};
        chunk_rows_.clear();
        for (const Stretch& run : runs_of(chunk, limits_)) {
            Cursor& of_text = run.rows == 1 ? single_ : longer_;
            add_run(chunk, run, pages, run.image != nullptr ? mutual_ : of_text);
        }
        if (hyper_.images.planes > 0) add_images(chunk);
        step_.has_pending_token |= chunk.tokens.back() == kPendingToken;

        const uint32_t end = chunk_rows_.back() + 1;  // the rows with results are of the last run
        uint32_t row = end - chunk.logit_rows() - chunk.states;
        for (uint32_t i = 0; i < chunk.states; ++i) step_.results.push_back({Result::Kind::kState, row++});
        for (const Token target : chunk.targets) pick(row++, forced_draw(target), /*scored=*/true);
        if (hyper_.predictor) add_for_predictor(chunk);
        if (chunk.sampling != nullptr) add_draws(chunk, row);
    }

    PackedStep finish() && {
        const auto mean = [](const Cursor& at) {
            return static_cast<uint32_t>(ceil_div(at.attended, uint64_t{std::max(at.row - at.first, 1U)}));
        };
        step_.depths = {mean(single_), mean(longer_)};
        return std::move(step_);
    }

private:
    /// Where the next chunk of a RunGroup goes.
    struct Cursor {
        uint32_t first = 0;  // the group's first row
        uint32_t row = first;
        uint32_t run = 0;
        uint64_t attended = 0;  // positions, by all its rows so far
    };

    /// Where a chunk's page lists start.
    struct FirstPages {
        uint32_t whole;
        uint32_t window;
    };

    void add_run(const Chunk& chunk, const Stretch& run, FirstPages pages, Cursor& at) {
        static_assert(kNoState == ops::RunStates::kNone);
        const auto [from, to, snapshot, snapshot_rows] = chunk.recurrent;
        if (!layout_.run_states.empty())
            put(layout_.run_states, at.run, ops::RunStates{from, to, snapshot, snapshot_rows});
        put(layout_.runs, at.run++, ops::RowRun{at.row - at.first, run.rows});
        for (uint32_t position = run.position; position < run.position + run.rows; ++position, ++at.row) {
            put(layout_.tokens, at.row, resolve(chunk.tokens[position - chunk.position], chunk));
            put(layout_.places, at.row, ops::RowPlace{position, pages.whole});
            add_extras(chunk, at.row, {position, pages.window});
            at.attended += position + 1;
            chunk_rows_.push_back(at.row);
        }
    }

    /// The inputs of a row that only some models have.
    void add_extras(const Chunk& chunk, uint32_t row, ops::RowPlace in_window) {
        const uint32_t position = in_window.position;
        if (!layout_.window_places.empty()) put(layout_.window_places, row, in_window);
        if (const auto& growth = hyper_.query_growth) {
            const uint32_t periods = position / growth->period;
            put(layout_.query_scales, row, 1 + growth->strength * std::log1p(static_cast<float>(periods)));
        }
        if (hyper_.encodes)
            put(layout_.positions, row, position + (position >= chunk.second_text ? hyper_.context : 0));
    }

    /// Before the chunk's draws are added. A row that draws is followed by what it draws.
    void add_for_predictor(const Chunk& chunk) {
        const auto rows = static_cast<uint32_t>(chunk.tokens.size());
        const uint32_t first_drawing = rows - chunk.drawing_rows();
        for (uint32_t i = 0; i < rows; ++i) {
            Token next = i + 1 < rows ? resolve(chunk.tokens[i + 1], chunk) : chunk.next;
            if (i >= first_drawing) next = ops::latest_of(slot_of_draw(chunk, i - first_drawing));
            const uint32_t row = chunk_rows_[i];
            put(layout_.next_tokens, row, next);
            put(layout_.pairings, row, std::array{row, step_.shape.rows() + row});
            put(layout_.state_rows, row, chunk.predicts_from.value_or(0));
        }
    }

    void add_images(const Chunk& chunk) {
        for (const Stretch& stretch : stretches_of(chunk)) {
            const PromptImage* image = stretch.image;
            for (uint32_t i = 0; i < stretch.rows; ++i) {
                const uint32_t row = chunk_rows_[stretch.position - chunk.position + i];
                if (hyper_.images.has_axes) put(layout_.coordinates, row, stretch.coordinates_of(i));
                if (image != nullptr) put(layout_.image_rows, image_rows_++, row);
            }
            if (image != nullptr)
                step_.images.push_back({image->embedding, stretch.position - image->position, stretch.rows});
        }
    }

    /// Entries that have left the window become 0, so that even a stray read stays inside the cache.
    uint32_t append_window_pages(const Chunk& chunk) {
        const uint32_t unseen = chunk.first_window_page(hyper_.window());
        const uint32_t first = append(chunk.window_pages.first(chunk.used_pages().size()));
        for (uint32_t i = 0; i < unseen; ++i) put(layout_.lists, first + i, uint32_t{0});
        return first;
    }

    static Token resolve(Token token, const Chunk& chunk) {
        return token == kPendingToken ? ops::latest_of(chunk.slot) : token;
    }

    template <typename T>
    void put(ops::Region array, size_t index, const T& value) {
        std::memcpy(&step_.inputs[array.address + (index * sizeof(T))], &value, sizeof(T));
    }

    /// Adds to the lists. Returns the index of the first value, with the lists taken as an array of T.
    template <typename T>
    uint32_t append(std::span<const T> values) {
        if (values.empty()) return 0;
        const size_t index = ceil_div(step_.inputs.size() - layout_.lists.address, sizeof(T));
        step_.inputs.resize(layout_.lists.address + (index * sizeof(T)));
        const std::span<const std::byte> bytes = std::as_bytes(values);
        step_.inputs.insert(step_.inputs.end(), bytes.begin(), bytes.end());
        return static_cast<uint32_t>(index);
    }

    void pick(uint32_t row, const ops::Draw& draw, bool scored) {
        put(layout_.picks, picked_, row);
        put(layout_.draws, picked_, draw);
        step_.results.push_back({scored ? Result::Kind::kScoredToken : Result::Kind::kToken, picked_++});
    }

    /// Logprobs are those of the token that was drawn, before biases. So a target is drawn, by a bias that none
    /// resists.
    ops::Draw forced_draw(Token target) {
        const LogitBias bias{target, 1e30F};
        return {.first_bias = append<LogitBias>({&bias, 1}), .bias_count = 1, .slot = limits_.sequences + picked_};
    }

    /// In Workspace::latest, before the chunk's draws are added.
    [[nodiscard]] uint32_t slot_of_draw(const Chunk& chunk, uint32_t draw) const {
        return draw + 1 == chunk.draws ? chunk.slot : limits_.sequences + picked_ + draw;
    }

    /// Each is what the chunk's one draw would be, if the chunk ended at its row.
    void add_draws(const Chunk& chunk, uint32_t first_row) {
        const Sampling& sampling = *chunk.sampling;
        const uint32_t first_recent = append(chunk.recent);
        const auto recent = static_cast<uint32_t>(chunk.recent.size());
        if (recent > 0) put(layout_.lists, first_recent + recent - 1, resolve(chunk.recent.back(), chunk));
        std::vector<ops::Draw> draws(chunk.draws, draw_for(sampling));
        for (uint32_t i = 0; i < chunk.draws; ++i) {
            ops::Draw& draw = draws[i];
            const uint32_t later = chunk.draws - 1 - i;  // rows
            const uint32_t drawn_position = chunk.end() - later + (chunk.predicts_from ? 1 : 0);
            const uint64_t key = scramble(scramble(sampling.seed) + drawn_position);
            draw.key_low = static_cast<uint32_t>(key);
            draw.key_high = static_cast<uint32_t>(key >> 32);
            const uint32_t recent_end = recent - std::min(recent, later);
            draw.recent_count = std::min(recent_end, sampling.penalty_window);
            draw.first_recent = first_recent + recent_end - draw.recent_count;
            draw.slot = slot_of_draw(chunk, i);
            if (!chunk.masked) continue;
            draw.first_mask = mask_words_ * step_.masks++;
            draw.mask_words = mask_words_;
        }
        for (const ops::Draw& draw : draws) pick(first_row++, draw, sampling.logprobs);
    }

    /// What all the draws of a chunk share.
    ops::Draw draw_for(const Sampling& sampling) {
        return {
            .temperature = sampling.temperature,
            .top_k = sampling.top_k,
            .top_p = sampling.top_p,
            .min_p = sampling.min_p,
            .repeat_penalty = sampling.repeat_penalty,
            .frequency_penalty = sampling.frequency_penalty,
            .presence_penalty = sampling.presence_penalty,
            .first_bias = append<LogitBias>(sampling.biases),
            .bias_count = static_cast<uint32_t>(sampling.biases.size()),
        };
    }

    const models::Hyperparameters& hyper_;
    const Runner::Limits& limits_;
    PackedStep step_;
    uint32_t mask_words_;
    uint32_t picked_ = 0;  // rows
    uint32_t image_rows_ = 0;
    std::vector<uint32_t> chunk_rows_;  // the step's row for each of the latest chunk's
    models::StepInputs layout_;
    Cursor single_;
    Cursor longer_;
    Cursor mutual_;
};

}  // namespace

PackedStep pack_step(std::span<const Chunk> chunks, const Runner::Limits& limits,
                     const models::Hyperparameters& hyper) {
    std::vector<Chunk> moved;
    if (!chunks.empty() && chunks.front().predicts_from) chunks = moved = at_their_cells(chunks);
    check_step(chunks, limits, hyper);
    const models::StepShape shape = shape_of(chunks, limits);
    Packer packer(shape, limits, hyper);
    for (const Chunk& chunk : chunks) packer.add(chunk);
    return std::move(packer).finish();
}

models::StepInputs locate_inputs(ops::Region block, const models::StepShape& shape,
                                 const models::Hyperparameters& hyper) {
    models::StepInputs at = lay_out(shape, hyper);
    at.lists.bytes = block.bytes - at.lists.address;
    for (ops::Region* array : {&at.tokens, &at.places, &at.runs, &at.picks, &at.draws, &at.lists, &at.window_places,
                               &at.run_states, &at.query_scales, &at.positions, &at.coordinates, &at.image_rows,
                               &at.next_tokens, &at.pairings, &at.state_rows}) {
        array->address += block.address;
    }
    return at;
}

uint64_t max_input_bytes(const Runner::Limits& limits, const models::Hyperparameters& hyper) {
    const uint32_t runs = limits.whole_images ? limits.step_tokens : limits.sequences;
    const models::StepShape largest{.longer = {.rows = limits.step_tokens, .runs = runs},
                                    .image_rows = hyper.images.planes > 0 ? limits.step_tokens : 0,
                                    .sampled = limits.logit_rows()};
    const uint64_t pages = ceil_div(limits.context, kPageTokens) * sizeof(uint32_t) * (limits.window > 0 ? 2 : 1);
    const uint64_t biases = (kMaxLogitBiases + 3) * sizeof(LogitBias);  // with a target's, and the alignment of both
    const uint64_t for_drafts = limits.draft_tokens * (sizeof(Token) + sizeof(LogitBias));  // or as many targets
    return lay_out(largest, hyper).lists.address + for_drafts +
           (limits.sequences * (pages + biases + (kMaxPenaltyWindow * sizeof(Token))));
}

}  // namespace vkserve::runtime
