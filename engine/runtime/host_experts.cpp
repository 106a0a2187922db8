#include "engine/runtime/host_experts.h"

#include "engine/ops/host_executor.h"

namespace vkserve::runtime {

ops::Region HostExperts::allocate(uint64_t bytes) {
    const ops::Region region = home().allocate(bytes);
    buffers_[region.address] = {bytes};
    return region;
}

ops::Matrix HostExperts::load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) {
    return home().load(format, rows, columns, data);
}

void HostExperts::adopt(ops::Matrix& experts) {
    const ops::Region handle = allocate(sizeof(float));
    experts_[handle.address] = experts;
    experts.data = handle;
}

size_t HostExperts::count_relayed(std::span<const ops::Op> ops) const {
    const auto* block = ops.empty() ? nullptr : std::get_if<ops::ExpertBlock>(&ops.front());
    return block != nullptr && experts_.contains(block->gate.matrix.data.address) ? 1 : 0;
}

std::map<uint64_t, HostExperts::Buffer>::iterator HostExperts::buffer_of(ops::Region region) {
    return std::prev(buffers_.upper_bound(region.address));
}

ops::Region HostExperts::twin_of(ops::Region region) {
    auto& [address, buffer] = *buffer_of(region);
    if (buffer.twin.empty()) buffer.twin = cpu().allocate(buffer.bytes);
    return buffer.twin.slice(region.address - address, region.bytes);
}

ops::Region HostExperts::twin_of_constant(ops::Region region) {
    if (region.empty()) return {};
    if (buffer_of(region)->second.twin.empty()) {
        cpu().write(twin_of(region), std::as_bytes(std::span<const float>(fetch_constant(region))));
    }
    return twin_of(region);
}

ops::ExpertBlock HostExperts::on_cpu(ops::ExpertBlock block) {
    block.for_each_weights([this](ops::ExpertWeights& weights) {
        weights = {experts_.at(weights.matrix.data.address), twin_of_constant(weights.bias),
                   twin_of_constant(weights.scales)};
    });
    for (ops::Region* region :
         {&block.ids, &block.shares, &block.in, &block.out, &block.products, &block.hidden, &block.answers}) {
        *region = twin_of(*region);
    }
    return block;
}

std::vector<std::vector<ops::Op>> HostExperts::divide(const std::vector<ops::Op>& largest) {
    std::vector<std::vector<ops::Op>> divided(2);
    for (const ops::Op& op : largest) {
        if (count_relayed({&op, 1}) == 0) {
            divided.front().push_back(op);
        } else {
            divided.back().emplace_back(on_cpu(std::get<ops::ExpertBlock>(op)));
        }
    }
    return divided;
}

Relay::Action HostExperts::compile_relayed(std::span<const ops::Op> ops) {
    const auto& block = std::get<ops::ExpertBlock>(ops.front());
    std::vector operands{block.ids, block.shares, block.in};
    if (block.residual) operands.push_back(block.out);
    return [this, program = cpu().compile({on_cpu(block)}), operands, result = block.out] {
        for (const ops::Region operand : operands) read(operand, ops::bytes_of(twin_of(operand)));
        finish();
        cpu().run(program);
        cpu().finish();
        write(result, ops::bytes_of(twin_of(result)));
    };
}

}  // namespace vkserve::runtime
