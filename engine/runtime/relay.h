#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/ops/executor.h"

namespace vkserve::runtime {

/// An executor that is made of several. The first, its *home*, has all the memory that callers see and runs most ops.
/// The others help with products, whose operands pass through the host, so run() waits for those.
class Relay : public ops::Executor {
public:
    using Members = std::vector<std::unique_ptr<ops::Executor>>;

    explicit Relay(Members members) : members_(std::move(members)) {}

    /// What each member may have to run for these ops, or for smaller ones.
    virtual std::vector<std::vector<ops::Op>> divide(const std::vector<ops::Op>& largest) = 0;

    [[nodiscard]] std::string name() const override { return home().name(); }
    [[nodiscard]] uint64_t free_bytes() const final { return home().free_bytes(); }
    [[nodiscard]] uint64_t largest_region() const final { return home().largest_region(); }
    ops::Region allocate(uint64_t bytes) override { return home().allocate(bytes); }
    ops::Matrix load_table(const Format& format, uint32_t rows, uint32_t columns,
                           std::span<const std::byte> data) final {
        return home().load_table(format, rows, columns, data);
    }
    void prepare(const std::vector<ops::Op>& largest) final;
    void save_kernels() final;
    std::shared_ptr<ops::Program> compile(std::vector<ops::Op> ops) final;
    void write(ops::Region to, std::span<const std::byte> from) final { home().write(to, from); }
    void run(const std::shared_ptr<ops::Program>& program) final;
    void expect(ops::Depths depths) final { depths_ = depths; }
    void read(ops::Region from, std::span<std::byte> to) final { home().read(from, to); }
    Ticket flush() final { return home().flush(); }
    void wait(Ticket ticket) final { home().wait(ticket); }
    void start_profile() final;
    std::vector<ops::KernelTime> stop_profile() final;

protected:
    using Action = std::function<void()>;

    [[nodiscard]] ops::Executor& home() const { return *members_.front(); }
    [[nodiscard]] ops::Executor& member(size_t index) const { return *members_[index]; }
    [[nodiscard]] size_t member_count() const { return members_.size(); }

    /// The content of a region of the home's that never changes, such as a bias.
    std::vector<float> fetch_constant(ops::Region region) const;

private:
    /// How many of these ops, from the first on, the home does not run alone.
    [[nodiscard]] virtual size_t count_relayed(std::span<const ops::Op> ops) const = 0;

    /// For ops so counted. Afterwards, the home has their results.
    virtual Action compile_relayed(std::span<const ops::Op> ops) = 0;

    Members members_;
    ops::Depths depths_;
};

/// One that relays matrix products.
class ProductRelay : public Relay {
public:
    using Relay::Relay;

protected:
    /// The op, if it is a product that the home does not run alone.
    [[nodiscard]] const ops::Matmul* relayed(const ops::Op& op) const;

private:
    [[nodiscard]] size_t count_relayed(std::span<const ops::Op> ops) const final;
    Action compile_relayed(std::span<const ops::Op> ops) final;

    [[nodiscard]] virtual bool relays(const ops::Matmul& product) const = 0;

    /// For products that follow each other with no other op between, so that each may use what the earlier ones left on
    /// the host or on a member.
    virtual Action compile_chain(std::span<const ops::Matmul> products) = 0;
};

}  // namespace vkserve::runtime
