#pragma once

#include <cstdint>
#include <map>

#include "engine/runtime/relay.h"

namespace vkserve::runtime {

/// The members are a GPU and a CPU, which runs the experts that it holds: from their first product to their sum. Only a
/// layer's input, its choices and its result cross the bus.
class HostExperts final : public Relay {
public:
    using Relay::Relay;

    [[nodiscard]] ops::Executor& cpu() const { return member(1); }

    /// Takes experts that cpu() has loaded, and gives them an address at home, by which ops then name them.
    void adopt(ops::Matrix& experts);

    [[nodiscard]] std::string name() const override { return home().name() + "+" + cpu().name(); }
    ops::Region allocate(uint64_t bytes) override;
    ops::Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) override;
    std::vector<std::vector<ops::Op>> divide(const std::vector<ops::Op>& largest) override;

private:
    /// An allocation at home.
    struct Buffer {
        uint64_t bytes = 0;
        ops::Region twin;  // on the CPU, once an op there needs it
    };

    [[nodiscard]] size_t count_relayed(std::span<const ops::Op> ops) const override;
    Action compile_relayed(std::span<const ops::Op> ops) override;

    std::map<uint64_t, Buffer>::iterator buffer_of(ops::Region region);
    ops::Region twin_of(ops::Region region);
    ops::Region twin_of_constant(ops::Region region);
    ops::ExpertBlock on_cpu(ops::ExpertBlock block);

    // These two are keyed by addresses at home.
    std::map<uint64_t, Buffer> buffers_;
    std::map<uint64_t, ops::Matrix> experts_;
};

}  // namespace vkserve::runtime
