#include "engine/runtime/streaming.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/ops/host_executor.h"

namespace vkserve::runtime {
namespace {

class Streaming final : public ProductRelay {
public:
    Streaming(Members members, uint64_t weight_bytes, uint32_t least_rows)
        : ProductRelay(std::move(members)), least_rows_(least_rows), weights_(gpu().allocate(weight_bytes)) {}

    ops::Matrix load(const Format& format, uint32_t rows, uint32_t columns, std::span<const std::byte> data) override {
        return home().load(format, rows, columns, data);
    }

    std::vector<std::vector<ops::Op>> divide(const std::vector<ops::Op>& largest) override {
        std::vector<ops::Op> streamed;
        for (const ops::Op& op : largest) {
            if (const ops::Matmul* product = relayed(op)) streamed.emplace_back(on_gpu(*product));
        }
        return {largest, streamed};
    }

private:
    /// A region at home, and its twin on the GPU.
    struct Twins {
        ops::Region at_home;
        ops::Region on_gpu;
    };

    struct Product {
        ops::Matmul at_home;
        std::vector<Twins> sent;  // the operands that no earlier product of the chain left on the GPU
        std::shared_ptr<ops::Program> program;
    };

    [[nodiscard]] ops::Executor& gpu() const { return member(1); }
    [[nodiscard]] bool relays(const ops::Matmul& product) const override { return product.rows >= least_rows_; }

    /// The largest ops come first, so a twin is allocated once.
    ops::Region twin_of(ops::Region region) {
        ops::Region& twin = twins_[region.address];
        if (twin.bytes < region.bytes) twin = gpu().allocate(region.bytes);
        return twin.first(region.bytes);
    }

    ops::Region twin_of_constant(ops::Region region) {
        if (region.empty()) return {};
        if (!twins_.contains(region.address)) gpu().write(twin_of(region), ops::bytes_of(region));
        return twin_of(region);
    }

    /// Queues the product's weights, in place of the last one's.
    std::vector<ops::Matrix> send_weights(const ops::Matmul& product) {
        std::vector<ops::Matrix> sent;
        ops::Region room = weights_;
        for (const ops::Matrix& segment : product.segments) {
            ops::Matrix& matrix = sent.emplace_back(
                gpu().load_into(room, *segment.format, segment.rows, segment.columns, ops::bytes_of(segment.data)));
            matrix.scale = segment.scale;
            room = room.slice(matrix.data.bytes, room.bytes - matrix.data.bytes);
        }
        return sent;
    }

    /// A GPU chooses kernels by the range of the weights, which it learns when they are first sent.
    ops::Matmul on_gpu(ops::Matmul product) {
        std::vector<ops::Matrix>& segments = segments_[product.segments.front().data.address];
        if (segments.empty()) segments = send_weights(product);
        product.segments = segments;
        if (product.norm) product.norm->weight = twin_of_constant(product.norm->weight);
        product.bias = twin_of_constant(product.bias);
        product.in = twin_of(product.in);
        product.out = twin_of(product.out);
        return product;
    }

    Action compile_chain(std::span<const ops::Matmul> products) override {
        // Both are keyed by addresses at home. Operands are the starts of distinct buffers, and have equal rows.
        std::map<uint64_t, Twins> known;
        std::map<uint64_t, Twins> results;
        std::vector<Product> chain;
        for (const ops::Matmul& op : products) {
            const ops::Matmul moved = on_gpu(op);
            Product& product = chain.emplace_back(Product{.at_home = op, .program = gpu().compile({moved})});
            const Twins in{op.in, moved.in};
            const Twins out{op.out, moved.out};
            if (known.emplace(op.in.address, in).second) product.sent.push_back(in);
            const bool is_new = known.emplace(op.out.address, out).second;
            if (is_new && op.epilogue == ops::Epilogue::kResidual) product.sent.push_back(out);
            results[op.out.address] = out;
        }
        return [this, chain = std::move(chain), results = std::move(results)] {
            finish();
            for (const Product& product : chain) {
                for (const Twins& operand : product.sent) gpu().write(operand.on_gpu, ops::bytes_of(operand.at_home));
                send_weights(product.at_home);
                gpu().run(product.program);
            }
            for (const auto& [address, result] : results) gpu().read(result.on_gpu, ops::bytes_of(result.at_home));
            gpu().finish();
        };
    }

    uint32_t least_rows_;
    ops::Region weights_;
    // These two are keyed by addresses at home.
    std::map<uint64_t, ops::Region> twins_;
    std::map<uint64_t, std::vector<ops::Matrix>> segments_;  // of a product, as they lie in weights_, by its first
};

}  // namespace

std::unique_ptr<Relay> make_streaming(Relay::Members members, uint64_t weight_bytes, uint32_t least_rows) {
    return std::make_unique<Streaming>(std::move(members), weight_bytes, least_rows);
}

}  // namespace vkserve::runtime
