#include "engine/quant/floats.h"

namespace vkserve {
namespace {

using Codec = quant::Floats<uint16_t, bfloat_to_float, float_to_bfloat>;

}  // namespace

constinit const Format formats::bf16{"BF16", 30, 1, sizeof(uint16_t), Codec::decode, Codec::repack, Codec::invent};

}  // namespace vkserve
