#include "engine/gpu/executor.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/gpu/parallel.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

// Weights may be narrowed to halves if their largest magnitude is in this range. Under it, typical ones would be
// subnormal and lose bits.
constexpr float kSmallestForHalves = 1.0F / 256;
constexpr float kLargestForHalves = 32768;

constexpr uint64_t kRepackTaskBytes = 512 << 10;

struct RecordedProgram final : ops::Program {
    RecordedProgram(const vk::Device& device, std::vector<Stage> its_stages)
        : stages(std::move(its_stages)), commands(device) {}

    std::vector<Stage> stages;
    vk::Commands commands;
};

/// The median of a few rows, whose values must be finite.
float typical_magnitude(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) {
    std::vector<float> row(columns);
    std::vector<float> sample;
    for (const uint64_t sixths : {1, 3, 5}) {
        format.decode(&data[rows * sixths / 6 * format.row_bytes(columns)], row);
        for (size_t i = 0; i < row.size(); i += 7) sample.push_back(std::abs(row[i]));
    }
    const auto middle = sample.begin() + std::ssize(sample) / 2;
    std::ranges::nth_element(sample, middle);
    return *middle;
}

std::string profile_name(const Launch& one) {
    const PipelineKey& key = one.pipeline;
    if (one.weight_bytes == 0) return std::string(key.shader);
    return fmt::format("{} {} {}x{}", key.shader, key.format, one.weight_rows, one.weight_columns);
}

}  // namespace

Executor::Executor(std::string name, std::shared_ptr<const vk::Instance> instance, vk::Snapshot snapshot)
    : name_(std::move(name)),
      device_(std::move(instance), std::move(snapshot)),
      arenas_(device_),
      pipelines_(device_),
      stream_(device_, pipelines_) {}

uint64_t Executor::codebook_of(const Format& format) {
    if (format.codebook.empty()) return 0;
    if (!codebooks_.contains(&format)) {
        const ops::Region region = allocate(format.table_bytes());
        write(region, std::as_bytes(format.codebook));
        codebooks_[&format] = region.address;
    }
    return codebooks_.at(&format);
}

void Executor::operator delete(Executor* executor, std::destroying_delete_t) {
    if (executor->stream_.failed()) return;
    executor->~Executor();
    ::operator delete(executor);
}

ops::Matrix Executor::load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) {
    const uint64_t codebook = codebook_of(format);
    const uint64_t tile = tile_bytes(format, columns);
    if (tile > Stream::kStagingBytes) fail("a matrix with {} columns is too wide for a GPU", columns);
    const uint64_t tiles = ceil_div(rows, kTileRows);
    const ops::Region region = arenas_.allocate(tiles * tile);

    // Tiles are repacked straight into staging memory, while the device copies the previous piece.
    const uint64_t tiles_per_piece = Stream::kStagingBytes / tile;
    const uint64_t tiles_per_task = ceil_div(kRepackTaskBytes, tile);
    std::vector<float> largest(tiles);
    for (uint64_t first = 0; first < tiles; first += tiles_per_piece) {
        const uint64_t count = std::min(tiles_per_piece, tiles - first);
        const std::span<std::byte> piece = stream_.stage_write(region.slice(first * tile, count * tile));
        parallel_for(ceil_div(count, tiles_per_task), [&](size_t task) {
            for (uint64_t i = task * tiles_per_task; i < std::min((task + 1) * tiles_per_task, count); ++i) {
                const auto row = static_cast<uint32_t>((first + i) * kTileRows);
                const std::span<std::byte> target = piece.subspan(i * tile, tile);
                std::ranges::fill(target, std::byte{0});
                largest[first + i] = format.repack(&data[row * format.row_bytes(columns)],
                                                   std::min(kTileRows, rows - row), columns, target.data());
            }
        });
    }
    const float bound = std::ranges::max(largest);
    const bool is_half = &format == &formats::f16;
    const bool fits_half = (is_half || bound >= kSmallestForHalves) && bound <= kLargestForHalves;
    return {&format,
            rows,
            columns,
            region,
            fits_half,
            bound,
            fits_half ? typical_magnitude(format, rows, columns, data) : 0,
            codebook};
}

std::vector<Stage> Executor::lower(std::span<const ops::Op> ops) {
    while (true) {
        Lowering lowering(snapshot(), ladder_, tuning_, scratch_.address);
        for (const ops::Op& op : ops) lowering.add(op);
        if (lowering.scratch_bytes() <= scratch_.bytes) return std::move(lowering).stages();
        scratch_ = arenas_.allocate(lowering.scratch_bytes());  // earlier programs keep the old one
        write(scratch_, std::as_bytes(std::span<const uint32_t>(std::vector<uint32_t>(Lowering::kCounters))));
    }
}

void Executor::release_memory(const MemoryMark& mark) {
    finish();
    arenas_.release(mark.arenas);
    scratch_ = mark.scratch;
    codebooks_.clear();  // the next load uploads them again
}

void Executor::prepare(const std::vector<ops::Op>& largest) {
    std::vector<ops::Op> all = largest;
    for (const ops::Op& op : largest) std::ranges::move(smaller_variants(op), std::back_inserter(all));
    build(lower(all));
}

std::shared_ptr<ops::Program> Executor::compile(std::vector<ops::Op> ops) {
    std::vector<Stage> stages = lower(ops);
    build(stages);
    return record(std::move(stages));
}

std::shared_ptr<ops::Program> Executor::record(std::vector<Stage> stages) {
    auto program = std::make_shared<RecordedProgram>(device_, std::move(stages));
    vk::Commands& commands = program->commands;
    commands.begin();
    commands.barrier();
    HazardTracker hazards;
    for (const Stage& stage : program->stages) {
        if (hazards.needs_barrier(stage)) commands.barrier();
        for (const Launch& one : stage.launches) {
            commands.dispatch(pipelines_.at(one.pipeline), one.arguments(), one.grid);
        }
    }
    commands.end();
    return program;
}

void Executor::run(const std::shared_ptr<ops::Program>& program) {
    const auto& recorded = dynamic_cast<const RecordedProgram&>(*program);
    if (profile_) {
        run_timed(recorded.stages);
    } else {
        stream_.run({program, &recorded.commands});
    }
}

// Each launch runs alone here, so its time includes one barrier.
void Executor::run_timed(std::span<const Stage> stages) {
    std::vector<const Launch*> launches;
    for (const Stage& stage : stages) {
        for (const Launch& one : stage.launches) launches.push_back(&one);
    }
    const vk::Timestamps timestamps(device_, static_cast<uint32_t>(launches.size()) + 1);
    const auto commands = std::make_shared<vk::Commands>(device_);
    commands->begin();
    commands->reset(timestamps);
    commands->barrier();
    commands->stamp(timestamps, 0);
    for (uint32_t i = 0; i < launches.size(); ++i) {
        commands->dispatch(pipelines_.at(launches[i]->pipeline), launches[i]->arguments(), launches[i]->grid);
        commands->barrier();
        commands->stamp(timestamps, i + 1);
    }
    commands->end();
    stream_.run(commands);
    finish();

    const std::vector<double> seconds = timestamps.intervals();
    for (size_t i = 0; i < launches.size() && profile_; ++i) {
        const std::string name = profile_name(*launches[i]);
        ops::KernelTime& time = profile_->try_emplace(name, ops::KernelTime{name}).first->second;
        time.calls += 1;
        time.seconds += seconds[i];
        time.weight_bytes += launches[i]->weight_bytes;
    }
}

std::vector<ops::KernelTime> Executor::stop_profile() {
    std::vector<ops::KernelTime> times;
    if (profile_) {
        for (auto& [name, time] : *profile_) times.push_back(std::move(time));
    }
    profile_.reset();
    return times;
}

}  // namespace vkserve::gpu
