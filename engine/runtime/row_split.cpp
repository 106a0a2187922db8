#include "engine/runtime/row_split.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "engine/base/error.h"

namespace vkserve::runtime {
namespace {

/// A longer read may wait for its device, so it is not begun before all the devices have their work.
constexpr uint64_t kLongestEarlyRead = 1 << 20;

std::span<float> floats_for(ops::Region region, std::vector<float>& buffer) {
    const size_t count = region.bytes / sizeof(float);
    buffer.resize(std::max(buffer.size(), count));
    return std::span(buffer).first(count);
}

class RowSplit final : public ProductRelay {
public:
    RowSplit(Members members, const std::vector<RowDuty>& duties) : ProductRelay(std::move(members)) {
        for (size_t i = 0; i < duties.size(); ++i) {
            const auto [in, out] = duties[i].exchange;
            holders_.push_back(
                {duties[i].rows, in > 0 ? member(i).allocate(in) : ops::Region{}, member(i).allocate(out)});
        }
    }

    [[nodiscard]] std::string name() const override {
        std::string names = home().name();
        for (size_t i = 1; i < member_count(); ++i) names += "+" + member(i).name();
        return names;
    }

    // A few bytes at home give the matrix an address that no other has.
    ops::Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) override {
        const ops::Region handle = allocate(sizeof(float));
        std::vector<ops::Matrix>& pieces = pieces_[handle.address];
        const uint64_t row_bytes = format.row_bytes(columns);
        for (size_t i = 0; i < member_count(); ++i) {
            const auto [first, count] = holders_[i].rows.of(rows);
            const std::span<const std::byte> own = data.subspan(first * row_bytes, count * row_bytes);
            pieces.push_back(count > 0 ? member(i).load(format, count, columns, own) : ops::Matrix{});
        }
        return {&format, rows, columns, handle};
    }

    std::vector<std::vector<ops::Op>> divide(const std::vector<ops::Op>& largest) override {
        std::vector<std::vector<ops::Op>> divided(member_count());
        for (const ops::Op& op : largest) {
            const ops::Matmul* product = relayed(op);
            if (product == nullptr) divided.front().push_back(op);
            for (size_t i = 0; product != nullptr && i < member_count(); ++i) {
                if (const auto own = share_of(*product, i)) divided[i].emplace_back(own->op);
            }
        }
        return divided;
    }

private:
    /// What belongs to one member.
    struct Holder {
        RowShare rows;
        ops::Region in;
        ops::Region out;
        std::map<uint64_t, ops::Region> norms;  // copies of the weights, by their addresses at home
        std::vector<float> result;              // on the host
    };

    /// A member's part of a product. Its result has the `columns` of the whole one, side by side.
    struct Share {
        size_t member = 0;
        ops::Matmul op;
        std::vector<RowRange> columns;
        std::shared_ptr<ops::Program> program;
    };

    struct Product {
        ops::Matmul op;
        std::vector<Share> shares;
        std::vector<ops::Region> fetched;  // the operands that no earlier product of the chain left on the host
        const std::vector<float>* bias = nullptr;
    };

    [[nodiscard]] bool relays(const ops::Matmul& product) const override {
        return pieces_.contains(product.segments.front().data.address);
    }

    std::optional<Share> share_of(const ops::Matmul& whole, size_t index) {
        Holder& holder = holders_[index];
        const bool gated = is_gate(whole.epilogue);
        Share share{index, {.norm = whole.norm, .epilogue = gated ? whole.epilogue : ops::Epilogue::kStore}};
        uint32_t start = 0;
        for (const ops::Matrix& segment : whole.segments) {
            if (const auto [first, count] = holder.rows.of(segment.rows); count > 0) {
                share.op.segments.push_back(pieces_.at(segment.data.address)[index]);
                share.op.segments.back().scale = segment.scale;
                if (!gated || start == 0) share.columns.push_back({start + first, count});
            }
            start += segment.rows;
        }
        if (share.op.segments.empty()) return std::nullopt;

        share.op.rows = whole.rows;
        share.op.in = index == 0 ? whole.in : within(holder.in, whole.in.bytes);
        share.op.out = within(holder.out, sizeof(float) * whole.rows * share.op.out_width());
        if (share.op.norm && index > 0) share.op.norm->weight = copy_of_norm(share.op.norm->weight, index);
        return share;
    }

    static ops::Region within(ops::Region buffer, uint64_t bytes) {
        if (bytes > buffer.bytes) fail("a product needs {} bytes, where {} were planned", bytes, buffer.bytes);
        return buffer.first(bytes);
    }

    const std::vector<float>& constant(ops::Region region) {
        const auto [entry, is_new] = constants_.try_emplace(region.address);
        if (is_new) entry->second = fetch_constant(region);
        return entry->second;
    }

    ops::Region copy_of_norm(ops::Region weight, size_t index) {
        ops::Region& copy = holders_[index].norms[weight.address];
        if (!copy.empty()) return copy;
        copy = member(index).allocate(weight.bytes);
        member(index).write(copy, std::as_bytes(std::span(constant(weight))));
        return copy;
    }

    Action compile_chain(std::span<const ops::Matmul> products) override {
        std::map<uint64_t, uint64_t> on_host;  // bytes, by address; operands are the starts of distinct buffers
        std::vector<Product> chain;
        for (const ops::Matmul& op : products) {
            Product& product = chain.emplace_back(Product{op});
            const auto fetch = [&](ops::Region operand) {
                if (std::exchange(on_host[operand.address], operand.bytes) < operand.bytes) {
                    product.fetched.push_back(operand);
                }
            };
            fetch(op.in);
            if (op.epilogue == ops::Epilogue::kResidual) fetch(op.out);
            on_host[op.out.address] = op.out.bytes;
            if (!op.bias.empty()) product.bias = &constant(op.bias);
            for (size_t i = 0; i < member_count(); ++i) {
                std::optional<Share> share = share_of(op, i);
                if (!share) continue;
                share->program = member(i).compile({share->op});
                product.shares.push_back(std::move(*share));
            }
        }
        return [this, chain = std::move(chain)] {
            for (const Product& product : chain) multiply(product);
        };
    }

    std::span<float> on_host(ops::Region operand) { return floats_for(operand, operands_[operand.address]); }
    std::span<float> result_of(const Share& share) { return floats_for(share.op.out, holders_[share.member].result); }

    void multiply(const Product& product) {
        for (const ops::Region operand : product.fetched) read(operand, std::as_writable_bytes(on_host(operand)));
        if (!product.fetched.empty()) finish();

        const auto reads_early = [](const Share& share) { return share.op.out.bytes <= kLongestEarlyRead; };
        const auto read_result = [&](const Share& share) {
            member(share.member).read(share.op.out, std::as_writable_bytes(result_of(share)));
            return member(share.member).flush();
        };
        std::vector<Ticket> tickets(member_count());
        for (const Share& share : product.shares) {
            ops::Executor& executor = member(share.member);
            if (share.member > 0) executor.write(share.op.in, std::as_bytes(on_host(product.op.in)));
            executor.run(share.program);
            tickets[share.member] = reads_early(share) ? read_result(share) : executor.flush();
        }
        for (const Share& share : product.shares) {
            member(share.member).wait(reads_early(share) ? tickets[share.member] : read_result(share));
            gather(product, share);
        }
        write(product.op.out, std::as_bytes(on_host(product.op.out)));
    }

    /// Puts a member's result in its place, through the bias and the residual.
    void gather(const Product& product, const Share& share) {
        const ops::Matmul& op = product.op;
        const float* from = result_of(share).data();
        float* row = on_host(op.out).data();
        for (uint32_t r = 0; r < op.rows; ++r, row += op.out_width()) {
            for (const auto [first, count] : share.columns) {
                float* to = row + first;
                if (op.epilogue == ops::Epilogue::kResidual) {
                    std::transform(from, from + count, to, to, std::plus());
                } else {
                    std::copy_n(from, count, to);
                }
                if (product.bias != nullptr) std::transform(to, to + count, &(*product.bias)[first], to, std::plus());
                from += count;
            }
        }
    }

    std::vector<Holder> holders_;
    // These three are keyed by addresses at home.
    std::map<uint64_t, std::vector<ops::Matrix>> pieces_;  // one for each member
    std::map<uint64_t, std::vector<float>> constants_;
    std::map<uint64_t, std::vector<float>> operands_;
};

}  // namespace

std::unique_ptr<Relay> make_row_split(Relay::Members members, const std::vector<RowDuty>& duties) {
    return std::make_unique<RowSplit>(std::move(members), duties);
}

}  // namespace vkserve::runtime
