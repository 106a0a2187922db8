#include "engine/ops/cases/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/ops/floats.h"
#include "engine/ops/reference.h"

namespace vkserve::ops {
namespace {

constexpr size_t kGuardBytes = 512;  // on each side; keeps the allocation's alignment

uint64_t seed_of(std::string_view name) {
    uint64_t seed = 0;
    for (const char c : name) seed = seed * 131 + static_cast<uint8_t>(c);
    return seed;
}

}  // namespace

Region Trial::add(std::span<const std::byte> content, bool is_result) {
    const std::vector<uint16_t> poison(kGuardBytes / sizeof(kPoison), kPoison);
    const std::span<const std::byte> guard = std::as_bytes(std::span(poison));
    std::vector<std::byte> bytes(content.size() + 2 * kGuardBytes);
    auto end = bytes.begin();
    for (const auto part : {guard, content, guard}) end = std::ranges::copy(part, end).out;

    const Region region = executor_.allocate(bytes.size()).first(bytes.size());
    if (is_result) results_.push_back(buffers_.size());
    buffers_.push_back({region, is_result, std::move(bytes), std::vector<std::byte>(region.bytes)});
    return region.slice(kGuardBytes, content.size());
}

Matrix Trial::load(const Format& format, uint32_t rows, uint32_t columns, std::vector<std::byte> data) {
    return executor_.load(format, rows, columns, matrices_.emplace_back(std::move(data)));
}

std::string Trial::run(Op op) {
    const std::shared_ptr<Program> program = executor_.compile({std::move(op)});
    for (const Buffer& buffer : buffers_) executor_.write(buffer.region, buffer.before);
    executor_.run(program);
    for (Buffer& buffer : buffers_) executor_.read(buffer.region, buffer.after);
    executor_.finish();

    for (const Buffer& buffer : buffers_) {
        const auto intact = [&](size_t offset, size_t size) {
            return std::memcmp(&buffer.before[offset], &buffer.after[offset], size) == 0;
        };
        const size_t size = buffer.region.bytes - 2 * kGuardBytes;
        if (!intact(0, kGuardBytes)) return fmt::format("wrote before a buffer of {} bytes", size);
        if (!intact(kGuardBytes + size, kGuardBytes)) return fmt::format("wrote past a buffer of {} bytes", size);
        if (!buffer.is_result && !intact(kGuardBytes, size)) return fmt::format("changed an input of {} bytes", size);
    }
    return {};
}

uint64_t Trial::bytes() const {
    uint64_t total = 0;
    for (const Buffer& buffer : buffers_) total += buffer.region.bytes;
    for (const std::vector<std::byte>& matrix : matrices_) total += matrix.size();
    return total;
}

std::span<const std::byte> Trial::result_bytes(size_t index) const {
    const std::vector<std::byte>& bytes = buffers_[results_.at(index)].after;
    return std::span(bytes).subspan(kGuardBytes, bytes.size() - 2 * kGuardBytes);
}

Op Case::stage(Trial& trial) const {
    Random random(seed_of(name));
    return setup(trial, random);
}

CaseResult Case::run(Executor& executor) const {
    const std::unique_ptr<Executor> reference = make_reference_executor();
    Trial expected(*reference);
    expected.run(stage(expected));
    Trial actual(executor);
    std::string problem = actual.run(stage(actual));
    return {measure(actual, expected), tolerance, std::move(problem)};
}

Case make_case(std::string op, std::string name, double tolerance, Setup setup, Measure measure) {
    return {std::move(op), std::move(name), tolerance, std::move(setup), std::move(measure)};
}

double worst_row_error(std::span<const float> actual, std::span<const float> expected, size_t width) {
    double worst = 0;
    for (size_t first = 0; first < expected.size(); first += width) {
        double error = 0;
        double length = 0;
        for (size_t i = first; i < first + width; ++i) {
            if (std::isnan(expected[i]) && std::isnan(actual[i])) continue;
            const double difference = double{actual[i]} - expected[i];
            error += difference * difference;
            length += double{expected[i]} * expected[i];
        }
        if (!std::isfinite(error)) return kInfinity;
        if (error > 0) worst = std::max(worst, length > 0 ? error / length : kInfinity);
    }
    return worst;
}

Measure by_rows(size_t width) {
    return [width](const Trial& actual, const Trial& expected) {
        return worst_row_error(actual.result(), expected.result(), width);
    };
}

}  // namespace vkserve::ops
