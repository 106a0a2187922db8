#include "engine/runtime/host_experts.h"

#include <utility>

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

bool HostExperts::is_held(const ops::Op& op) const {
    const auto* product = std::get_if<ops::ExpertMatmul>(&op);
    return product != nullptr && experts_.contains(product->weights.data.address);
}

size_t HostExperts::count_relayed(std::span<const ops::Op> ops) const {
    if (ops.empty() || !is_held(ops.front())) return 0;
    size_t count = 1;
    while (count < ops.size() && (is_held(ops[count]) || std::holds_alternative<ops::Glu>(ops[count]))) ++count;
    return count + (count < ops.size() && std::holds_alternative<ops::SumExperts>(ops[count]) ? 1 : 0);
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

HostExperts::Block HostExperts::move_to_cpu(std::span<const ops::Op> ops) {
    Block block;
    const auto reads = [&](ops::Region& region) {
        if (block.known.insert(buffer_of(region)->first).second) block.operands.push_back(region);
        region = twin_of(region);
    };
    const auto writes = [&](ops::Region& region) {
        block.known.insert(buffer_of(region)->first);
        block.result = std::exchange(region, twin_of(region));
    };
    for (ops::Op op : ops) {
        if (auto* product = std::get_if<ops::ExpertMatmul>(&op)) {
            product->weights = experts_.at(product->weights.data.address);
            product->bias = twin_of_constant(product->bias);
            product->scales = twin_of_constant(product->scales);
            reads(product->ids);
            reads(product->in);
            writes(product->out);
        } else if (auto* gate = std::get_if<ops::Glu>(&op)) {
            reads(gate->gate);
            reads(gate->up);
            writes(gate->out);
        } else {
            auto& sum = std::get<ops::SumExperts>(op);
            reads(sum.weights);
            reads(sum.in);
            if (sum.residual) block.operands.push_back(sum.out);
            writes(sum.out);
        }
        block.ops.push_back(std::move(op));
    }
    return block;
}

std::vector<std::vector<ops::Op>> HostExperts::divide(const std::vector<ops::Op>& largest) {
    std::vector<std::vector<ops::Op>> divided(2);
    for (std::span<const ops::Op> rest = largest; !rest.empty();) {
        const size_t count = count_relayed(rest);
        if (count == 0) divided.front().push_back(rest.front());
        std::ranges::move(move_to_cpu(rest.first(count)).ops, std::back_inserter(divided.back()));
        rest = rest.subspan(std::max<size_t>(count, 1));
    }
    return divided;
}

Relay::Action HostExperts::compile_relayed(std::span<const ops::Op> ops) {
    Block block = move_to_cpu(ops);
    return [this, program = cpu().compile(std::move(block.ops)), operands = block.operands, result = block.result] {
        for (const ops::Region operand : operands) read(operand, ops::bytes_of(twin_of(operand)));
        finish();
        cpu().run(program);
        cpu().finish();
        write(result, ops::bytes_of(twin_of(result)));
    };
}

}  // namespace vkserve::runtime
