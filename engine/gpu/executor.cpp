#include "engine/gpu/executor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/base/error.h"
#include "engine/base/parallel.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

// Weights may be narrowed to halves if their largest magnitude is in this range. Under it, typical ones would be
// subnormal and lose bits.
constexpr float kSmallestForHalves = 1.0F / 256;
constexpr float kLargestForHalves = 32768;

constexpr uint64_t kRepackTaskBytes = 512 << 10;

/// Repacks rows in file order as tiles, and returns a bound on their magnitudes. A format reads back what it writes,
/// which is very slow in write-combined memory, so each tile is made in the cache and then copied.
float repack_into(std::span<std::byte> target, const Format& format, uint32_t columns,
                  std::span<const std::byte> data) {
    const uint64_t row_bytes = format.row_bytes(columns);
    const uint64_t tile = tile_bytes(format, columns);
    const uint64_t tiles_per_task = ceil_div(kRepackTaskBytes, tile);
    std::vector<float> largest(target.size() / tile);
    parallel_for(ceil_div(largest.size(), tiles_per_task), [&](size_t task) {
        std::vector<std::byte> cached(tile);
        for (uint64_t i = task * tiles_per_task; i < std::min((task + 1) * tiles_per_task, largest.size()); ++i) {
            const std::span<const std::byte> rest = data.subspan(i * kTileRows * row_bytes);
            const auto rows = static_cast<uint32_t>(std::min<uint64_t>(kTileRows, rest.size() / row_bytes));
            std::ranges::fill(cached, std::byte{0});
            largest[i] = format.repack(rest.data(), rows, columns, cached.data());
            std::memcpy(&target[i * tile], cached.data(), tile);
        }
    });
    return std::ranges::max(largest);
}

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

/// Settles what follows from the matrix's bound.
void judge_range(ops::Matrix& matrix, std::span<const std::byte> data) {
    const bool is_half = matrix.format == &formats::f16;
    matrix.fits_half = (is_half || matrix.bound >= kSmallestForHalves) && matrix.bound <= kLargestForHalves;
    if (matrix.fits_half) matrix.typical = typical_magnitude(*matrix.format, matrix.rows, matrix.columns, data);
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
      stream_(name_, device_, pipelines_) {}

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
    if (executor->stream_.may_have_failed()) return;
    executor->~Executor();
    ::operator delete(executor);
}

ops::Matrix Executor::load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) {
    const uint64_t tile = tile_bytes(format, columns);
    if (tile > std::min(stream_.staging_bytes(), largest_region())) {
        fail("a matrix with {} columns is too wide for a GPU", columns);
    }
    ops::Matrix matrix{.format = &format, .rows = rows, .columns = columns, .codebook = codebook_of(format)};
    const uint64_t tiles = ceil_div(rows, kTileRows);
    const uint64_t shard_tiles = largest_region() / tile;
    if (tiles <= shard_tiles) {
        matrix.data = arenas_.allocate(tiles * tile);
    } else {
        std::vector<ops::Region>& shards = shards_.emplace_back();
        for (uint64_t first = 0; first < tiles; first += shard_tiles) {
            shards.push_back(arenas_.allocate(std::min(shard_tiles, tiles - first) * tile));
        }
        matrix.shards = shards;
        matrix.shard_rows = static_cast<uint32_t>(shard_tiles * kTileRows);
    }

    matrix.bound = 0;
    for (const auto& [piece, first_row] : matrix.pieces()) {
        const std::span<const std::byte> rest = data.subspan(first_row * format.row_bytes(columns));
        matrix.bound = std::max(matrix.bound, upload(piece, rest, Upload::kOnce));
    }
    judge_range(matrix, data);
    release_(data);  // the sample has brought some of it back
    return matrix;
}

ops::Matrix Executor::load_into(ops::Region room, const Format& format, uint32_t rows, uint32_t columns,
                                std::span<const std::byte> data) {
    const uint64_t bytes = ceil_div(rows, kTileRows) * tile_bytes(format, columns);
    if (bytes > room.bytes) fail("a matrix of {} bytes does not fit into {}", bytes, room.bytes);
    ops::Matrix matrix{&format, rows, columns, room.first(bytes)};
    matrix.codebook = codebook_of(format);
    matrix.bound = upload(matrix, data, Upload::kQueued);
    judge_range(matrix, data);
    return matrix;
}

// Takes a matrix of one shard, and returns a bound on its magnitudes. Where the host cannot write it in place, it
// fills staging memory while the device copies the previous piece.
float Executor::upload(const ops::Matrix& matrix, std::span<const std::byte> data, Upload how) {
    const Format& format = *matrix.format;
    const uint64_t row_bytes = format.row_bytes(matrix.columns);
    const uint64_t tile = tile_bytes(format, matrix.columns);
    const uint64_t piece_rows = stream_.staging_bytes() / tile * kTileRows;
    if (piece_rows == 0) fail("a matrix with {} columns is too wide for a GPU", matrix.columns);
    float bound = 0;
    for (uint64_t first = 0; first < matrix.rows; first += piece_rows) {
        const uint64_t rows = std::min(piece_rows, matrix.rows - first);
        const ops::Region region = matrix.data.slice(first / kTileRows * tile, ceil_div(rows, kTileRows) * tile);
        const std::span<const std::byte> piece = data.subspan(first * row_bytes, rows * row_bytes);
        const std::span<std::byte> mapped = how == Upload::kOnce ? arenas_.mapped(region) : std::span<std::byte>();
        const std::span<std::byte> target = mapped.empty() ? stream_.stage_write(region) : mapped;
        bound = std::max(bound, repack_into(target, format, matrix.columns, piece));
        if (how == Upload::kOnce) release_(piece);
    }
    return bound;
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
    const std::shared_ptr<Program> program = record(std::move(stages));
    if (ops::coverage::is_on()) program->set_uses(uses_of(ops));
    return program;
}

// Each op is lowered again, alone. So a stage that several ops share counts for each of them.
std::vector<ops::KernelUse> Executor::uses_of(std::span<const ops::Op> ops) {
    std::vector<ops::KernelUse> uses;
    for (const ops::Op& op : ops) {
        const ops::Label label = ops::label_of(op);
        for (const Stage& stage : lower({&op, 1})) {
            for (const Launch& one : stage.launches) uses.push_back({name_, label, kernel_name(one.pipeline)});
        }
    }
    return uses;
}

std::shared_ptr<Program> Executor::record(std::vector<Stage> stages) {
    return std::make_shared<Program>(device_, pipelines_, stream_.tally(), std::move(stages));
}

void Executor::run(const std::shared_ptr<ops::Program>& program) {
    auto recorded = std::dynamic_pointer_cast<const Program>(program);
    ops::coverage::count(recorded->uses());
    if (profile_) {
        run_timed(recorded->launches());
    } else {
        stream_.run(std::move(recorded), depths_);
    }
    depths_ = {};
}

void Executor::run_timed(std::span<const Launch> launches) {
    if (launches.empty()) return;
    const std::vector<Stage> all{{.launches = {launches.begin(), launches.end()}}};
    const auto timed = std::make_shared<const Program>(device_, pipelines_, stream_.tally(), all, true);
    stream_.run(timed, depths_);
    finish();

    const std::vector<double> seconds = timed->seconds();
    for (size_t i = 0; i < launches.size() && profile_; ++i) {
        const std::string name = profile_name(launches[i]);
        ops::KernelTime& time = profile_->try_emplace(name, ops::KernelTime{name}).first->second;
        time.calls += 1;
        time.seconds += seconds[i];
        time.weight_bytes += launches[i].weight_bytes;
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
