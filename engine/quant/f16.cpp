#include "engine/quant/floats.h"

namespace vkserve {
namespace {

using Codec = quant::Floats<uint16_t, half_to_float, float_to_half>;

}  // namespace

constinit const Format formats::f16{"F16", 1, 1, sizeof(uint16_t), Codec::decode, Codec::repack, Codec::invent};

}  // namespace vkserve
