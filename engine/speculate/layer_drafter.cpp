// Every step keeps the prediction layer's cache up, and leaves the states of its draws on the device. So this drafter
// has nothing to read, and nothing to remember.

#include "engine/speculate/drafter.h"

namespace vkserve::speculate {
namespace {

class LayerDrafter final : public Drafter {
public:
    explicit LayerDrafter(Runner& runner) : runner_(runner) {}

    // A prediction stands at the position before its token's. Within an image that needs the embedding, which is gone.
    uint32_t room(const Stream& stream) override {
        const bool follows_image = !stream.images.empty() && stream.images.back().end() + 1 >= stream.tokens.size();
        return stream.pending > 0 || (stream.latest_row && !follows_image) ? stream.room : 0;
    }

    std::vector<Draft> draft(std::span<const Order> orders) override {
        return run_passes(runner_, orders, [&](uint32_t order, uint32_t pass) {
            const Stream& stream = orders[order].stream;
            return Chunk{.slot = stream.slot,
                         .position = static_cast<uint32_t>(stream.tokens.size()) - 1 + pass,
                         .tokens = stream.tokens.last(1),
                         .pages = stream.pages,
                         .images = stream.images,
                         .predicts_from = pass == 0 ? stream.latest_row : order};
        });
    }

private:
    Runner& runner_;
};

}  // namespace

std::unique_ptr<Drafter> make_layer_drafter(Runner& runner) { return std::make_unique<LayerDrafter>(runner); }

}  // namespace vkserve::speculate
