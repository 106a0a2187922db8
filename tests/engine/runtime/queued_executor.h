#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "engine/ops/reference.h"

namespace vkserve::runtime {

/// The reference executor, made to do its work as late as the interface allows, as a GPU may. It counts the calls.
class QueuedExecutor final : public ops::Executor {
public:
    struct Counts {
        uint32_t compiles = 0;
        uint32_t writes = 0;
        uint64_t written_bytes = 0;
        uint32_t loads = 0;
        uint64_t loaded_rows = 0;
        uint32_t waits = 0;
        uint32_t most_picked_rows = 0;       // of any Norm prepared
        std::vector<uint32_t> product_rows;  // of each Matmul compiled
    };
    Counts counts;
    std::function<void()> before_running;  // each program, if it is set

    [[nodiscard]] std::string name() const override { return inner_->name(); }
    [[nodiscard]] uint64_t free_bytes() const override { return inner_->free_bytes(); }
    ops::Region allocate(uint64_t bytes) override { return inner_->allocate(bytes); }

    ops::Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) override {
        ++counts.loads;
        counts.loaded_rows += rows;
        return inner_->load(format, rows, columns, data);
    }
    void prepare(const std::vector<ops::Op>& largest) override {
        for (const ops::Op& op : largest) {
            if (const auto* norm = std::get_if<ops::Norm>(&op)) {
                counts.most_picked_rows = std::max(counts.most_picked_rows, norm->rows);
            }
        }
    }
    std::shared_ptr<ops::Program> compile(std::vector<ops::Op> ops) override {
        ++counts.compiles;
        for (const ops::Op& op : ops) {
            if (const auto* product = std::get_if<ops::Matmul>(&op)) counts.product_rows.push_back(product->rows);
        }
        return inner_->compile(std::move(ops));
    }
    void write(ops::Region to, std::span<const std::byte> from) override {
        ++counts.writes;
        counts.written_bytes += from.size();
        queue_.emplace_back([this, to, copy = std::vector(from.begin(), from.end())] { inner_->write(to, copy); });
    }
    void run(const std::shared_ptr<ops::Program>& program) override {
        queue_.emplace_back([this, program] {
            if (before_running) before_running();
            inner_->run(program);
        });
    }
    void read(ops::Region from, std::span<std::byte> to) override {
        queue_.emplace_back([this, from, to] { inner_->read(from, to); });
    }
    Ticket flush() override { return done_ + queue_.size(); }
    void wait(Ticket ticket) override {
        ++counts.waits;
        for (; done_ < ticket; ++done_, queue_.pop_front()) queue_.front()();
    }
    void start_profile() override { inner_->start_profile(); }
    std::vector<ops::KernelTime> stop_profile() override { return inner_->stop_profile(); }

private:
    std::unique_ptr<ops::Executor> inner_ = ops::make_reference_executor();
    std::deque<std::function<void()>> queue_;
    Ticket done_ = 0;
};

}  // namespace vkserve::runtime
