#include "engine/gpu/fragments.h"

#include <algorithm>

namespace vkserve::gpu {
namespace {

/// [slot * run + element of the unit]: the place along the line.
using SlotOrder = std::vector<uint32_t>;

struct Operand {
    const ElementMap& map;
    uint32_t lines;
    uint32_t k;
};

/// The order that the map has under this rule, if all its lines agree on one and it holds every place once.
std::optional<SlotOrder> order_under(const Operand& operand, uint32_t run, const OperandRule& rule) {
    constexpr uint32_t kUnseen = ~0U;
    SlotOrder order(operand.k, kUnseen);
    const uint32_t own = operand.lines / rule.line_step;
    for (uint32_t lane = 0; lane < operand.map.size(); ++lane) {
        for (uint32_t element = 0; element < rule.units * run; ++element) {
            const uint32_t unit = element / run;
            const uint32_t line = lane / rule.line_lanes % rule.line_step + unit % own * rule.line_step;
            const uint32_t slot = lane / rule.slot_lanes % rule.slot_step + unit / own * rule.slot_step;
            const uint32_t held = operand.map[lane][element];
            if (held / operand.k != line || slot * run >= operand.k) return std::nullopt;
            uint32_t& place = order[slot * run + element % run];
            if (place != kUnseen && place != held % operand.k) return std::nullopt;
            place = held % operand.k;
        }
    }
    for (uint32_t place = 0; place < operand.k; ++place) {
        if (std::ranges::count(order, place) != 1) return std::nullopt;
    }
    return order;
}

struct Fit {
    OperandRule rule;
    SlotOrder order;
};

std::vector<Fit> fits_of(const Operand& operand, uint32_t run) {
    std::vector<Fit> fits;
    const auto lanes = static_cast<uint32_t>(operand.map.size());
    const auto elements = static_cast<uint32_t>(operand.map.front().size());
    if (elements % run != 0 || operand.k % run != 0) return fits;
    for (uint32_t line_lanes = 1; line_lanes <= lanes; line_lanes *= 2) {
        for (uint32_t line_step = 1; line_step <= operand.lines; line_step *= 2) {
            for (uint32_t slot_lanes = 1; slot_lanes <= lanes; slot_lanes *= 2) {
                for (uint32_t slot_step = 1; slot_step <= operand.k / run; slot_step *= 2) {
                    const OperandRule rule{elements / run, line_lanes, line_step, slot_lanes, slot_step};
                    if (auto order = order_under(operand, run, rule)) fits.push_back({rule, std::move(*order)});
                }
            }
        }
    }
    return fits;
}

}  // namespace

std::optional<Fragments> fit_fragments(vk::MatrixShape shape, const ElementMap& a, const ElementMap& b) {
    for (uint32_t run = 8; run > 0; run /= 2) {  // longer runs mean fewer blocks held at once
        const std::vector<Fit> b_fits = fits_of({b, shape.n, shape.k}, run);
        for (const Fit& a_fit : fits_of({a, shape.m, shape.k}, run)) {
            const auto b_fit = std::ranges::find(b_fits, a_fit.order, &Fit::order);
            if (b_fit != b_fits.end()) return Fragments{shape, run, a_fit.rule, b_fit->rule};
        }
    }
    return std::nullopt;
}

}  // namespace vkserve::gpu
